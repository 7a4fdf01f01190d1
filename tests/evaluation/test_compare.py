import json
import shutil

import pytest

from ner_da import FineTuner
from ner_da.cli import main


@pytest.fixture
def compare(encoder, files, tmp_path, capsys, monkeypatch):
    """Runs the command; returns its rows and the names of the stages that really trained."""
    trained, run = [], FineTuner.run
    monkeypatch.setattr(FineTuner, "run", lambda self, state: trained.append(self.name) or run(self, state))
    (tmp_path / "idle.yaml").write_text("extends: finetune\nstages: {target: {lr: 0, head_lr: 0}}")
    shutil.copy(files["source"], tmp_path / "source.conll")

    def call(*options):
        trained.clear()
        data = [
            "--data.source",
            str(tmp_path / "source.conll"),
            "--data.target",
            files["target"],
            "--data.test",
            files["test"],
        ]
        steps = ["--stages.source.steps", "2", "--stages.target.steps=60", "--report", "false"]
        assert main(["compare", "--recipes", str(tmp_path / "idle.yaml"), "--encoder", encoder, *data, *steps,
                     "--output_dir", str(tmp_path / "out"), "--json", *options]) == 0  # fmt: skip
        rows = json.loads(capsys.readouterr().out)["rows"]
        return {(row["labels"], row["recipe"].split("/")[-1]): row for row in rows}, list(trained)

    return call


def test_recipes_stand_beside_the_baselines_and_only_identical_work_is_reused(compare, tmp_path):
    rows, trained = compare("--budgets", "0", "40", "--seeds", "0", "1")
    assert list(rows) == [(0, "source-only"), (0, "finetune"), (0, "idle.yaml"), (40, "source-only"),
                          (40, "target-only"), (40, "finetune"), (40, "idle.yaml")]  # fmt: skip
    assert trained.count("source") == 2
    assert rows[0, "idle.yaml"]["verdict"] == "no measurable difference"
    assert rows[40, "idle.yaml"]["verdict"] == "worse"
    assert rows[40, "idle.yaml"]["f1_by_seed"] == rows[0, "source-only"]["f1_by_seed"]
    assert (tmp_path / "out/curve.png").read_bytes().startswith(b"\x89PNG")

    assert compare("--budgets", "0,40", "--seeds", "0", "1") == (rows, [])
    one = ["--budgets", "40", "--seeds", "0"]
    assert compare(*one, "--stages.target.steps", "3")[1] == ["target"] * 3
    source = tmp_path / "source.conll"
    source.write_text(source.read_text().replace("Oslo", "Lima"))
    assert compare(*one, "--stages.target.steps", "3")[1] == ["source", *["target"] * 3]


def test_a_reused_stage_gives_what_fit_gives(compare, encoder, files, tmp_path):
    rows, _ = compare("--budgets", "40", "--seeds", "3")
    (config,) = (tmp_path / "out/runs").glob("finetune-*/config.yaml")
    assert main(["fit", "--config", str(config), "--output_dir", str(tmp_path / "again")]) == 0
    metrics = json.loads((tmp_path / "again/metrics.json").read_text())
    assert metrics["test"] == json.loads(config.with_name("metrics.json").read_text())["test"]
    assert metrics["test"]["f1"] == pytest.approx(rows[40, "finetune"]["f1"])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ([], "no test data"),
        (["--recipes", "nope"], "neither a config"),
        (["--stages.nope.lr", "1"], "nope"),
        (["--trainer.devices", "2"], "one device"),
    ],
)
def test_bad_input(encoder, files, tmp_path, capsys, options, message):
    folder = tmp_path / "out"
    assert (
        main(
            [
                "compare",
                "--encoder",
                encoder,
                "--data.target",
                files["target"],
                "--output_dir",
                str(folder),
                *options,
            ]
        )
        == 1
    )
    assert message in capsys.readouterr().err
    assert not folder.exists()
