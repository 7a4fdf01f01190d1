import json
import os
import sys
from pathlib import Path

import pytest

from ner_da.cli import main
from ner_da.pipeline.recipes import load_configs

os.environ["WANDB_ERROR_REPORTING"] = "false"


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    for name in ("WANDB_CACHE_DIR", "WANDB_DATA_DIR", "WANDB_CONFIG_DIR"):
        monkeypatch.setenv(name, str(tmp_path.parent / "wandb-home"))


@pytest.fixture(scope="session")
def tiny_args(encoder, files):
    """The tiny encoder and data, as options."""
    return [
        "--encoder",
        encoder,
        "--data.budget",
        "20",
        *(f"--data.{key}={file}" for key, file in files.items()),
    ]


@pytest.fixture
def fit(tiny_args):
    """Runs `ner-da fit` in this process, for two steps a stage unless told otherwise. Returns the metrics."""

    def run(*args, config="finetune", out="run", steps=2):
        length = ["--trainer.max_steps", str(steps)] if steps else []
        assert main(["fit", "--config", config, *tiny_args, *length, "--output_dir", out, *args]) == 0
        return json.loads(Path(out, "metrics.json").read_text())

    return run


@pytest.fixture(scope="session")
def weights():
    """The bytes of a run's weights."""

    def read(run):
        found = {file.name: file.read_bytes() for file in Path(run, "model").glob("*.safetensors")}
        assert found
        return found

    return read


@pytest.fixture(scope="session")
def small_stages():
    """Options that keep a preset's stages offline and quick."""

    def options(preset):
        stages = load_configs([preset])["stages"]
        writers = [name for name, stage in stages.items() if "Generative" in stage["class_path"]]
        small = ("generator=lstm", "max_sentences=2", "attempts=1")
        return [f"--stages.{name}.{setting}" for name in writers for setting in small]

    return options
