"""What a user installs holds everything, and runs away from the checkout."""

import json
import os
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

import pytest
from hatchling.builders.wheel import WheelBuilder

ROOT = Path(__file__).parents[1]
QUICKSTART = ["fit", "--config", "quickstart"]


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    (built,) = WheelBuilder(str(ROOT)).build(
        directory=str(tmp_path_factory.mktemp("dist")), versions=["standard"]
    )
    return built


def files_under(folder):
    files = (file for file in (ROOT / folder).rglob("*") if file.is_file())
    return {file.relative_to(ROOT).as_posix() for file in files if "__pycache__" not in file.parts}


def test_the_wheel_holds_the_package_with_its_data_and_nothing_else(wheel):
    with zipfile.ZipFile(wheel) as archive:
        names = {name for name in archive.namelist() if ".dist-info/" not in name}
    assert names == files_under("ner_da") | {f"ner_da/{name}" for name in files_under("configs")}
    assert names >= {
        "ner_da/configs/quickstart.yaml",
        "ner_da/configs/paper/pdaln/_common.yaml",
        "ner_da/data/downloads.tsv",
        "ner_da/data/sample/gaming-train.txt",
        "ner_da/evaluation/templates/report.html",
        "ner_da/py.typed",
    }


def check_quickstart_after_installing(*requirements):
    """`pytest -s` shows the versions that pip chose. The environment, which can be gigabytes, is deleted."""
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    with tempfile.TemporaryDirectory() as folder:
        scripts, run = Path(folder, "venv", "bin"), Path(folder, "run")
        for command in (
            [sys.executable, "-m", "venv", "venv"],
            [scripts / "pip", "install", "--no-compile", *requirements],
            [scripts / "ner-da", *QUICKSTART, "--output_dir", run],
        ):
            subprocess.run(command, cwd=folder, env=environment, check=True)
        metrics = json.loads((run / "metrics.json").read_text())
        assert {"source", "adapt", "target"} <= {stage["key"] for stage in metrics["stages"]}
        assert set(metrics["test"]["per_type"]) == {"LOC", "ORG", "PER"}
        assert "MMDAdapter" in (run / "report.html").read_text(encoding="utf-8")
        assert (run / "model" / "model.safetensors").is_file()


@pytest.mark.slow
@pytest.mark.weights
def test_the_wheel_runs_with_the_pinned_versions(wheel):
    check_quickstart_after_installing("--constraint", ROOT / "constraints.txt", wheel)


@pytest.mark.slow
@pytest.mark.weights
def test_the_last_commit_runs_from_a_git_url_with_the_newest_versions():
    check_quickstart_after_installing(f"git+{ROOT.as_uri()}")
