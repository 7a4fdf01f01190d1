"""Weights & Biases through the real client, offline."""

import os
import socket
import subprocess
import sys
import time
from pathlib import Path

import pytest
import wandb
from pytorch_lightning.loggers import WandbLogger

from ner_da import FineTuner, Pipeline
from ner_da.cli import main
from pipeline.wandb_log import logs


@pytest.fixture(autouse=True)
def _a_client_of_its_own():
    """The client reads its environment once."""
    yield
    wandb.teardown()


def closed_logs(folder="."):
    wandb.teardown()
    return logs(folder)


def test_one_flag_logs_one_run(fit, files):
    metrics = fit(
        "--wandb", "--examples", "[a private text]", "--trainer.log_every_n_steps=1", config="pdaln"
    )
    assert wandb.run is None
    (log,) = closed_logs("run")
    assert (log.run.project, log.run.display_name, log.records["exit"][0].exit_code) == ("ner-da", "run", 0)
    steps = [row["trainer/global_step"] for row in log.history]
    assert steps == sorted(steps)
    assert [row["trainer/global_step"] for row in log.history if any("/loss" in key for key in row)] == [
        *range(1, 13)
    ]
    values = {key: value for row in log.history for key, value in row.items()}
    assert {"source/loss", "select/domain", "adapt/sentence_mmd", "distill/val_f1"} <= values.keys()
    assert values["test/f1"] == metrics["test"]["f1"]
    assert log.config["stages"]["adapt"]["class_path"] == "ner_da.MMDAdapter"
    assert {row.pop("type"): row for row in log.table("test/by_type")} == metrics["test"]["per_type"]
    writers = {"source", "plain", "adapt", "distill", "target"}
    if not all(record["kept"] for record in metrics["stages"]):
        writers.add("guard")  # It writes a model only when it undoes the adaptation.
    assert {row["stage"] for row in log.table("val/by_type")} == writers
    (model,) = (artifact for artifact in log.records["artifact"] if artifact.type == "model")
    assert {entry.path for entry in model.manifest.contents} == {f.name for f in Path("run/model").iterdir()}
    written = b"".join(file.read_bytes() for file in log.folder.rglob("*") if file.is_file())
    assert b"a private text" not in written
    assert b"Harbour Bank" not in written


def test_predictions_project_and_group_on_request(fit, monkeypatch):
    monkeypatch.setenv("WANDB_PROJECT", "mine")
    fit("--wandb", "--log_predictions", "--wandb_group", "trial")
    (log,) = closed_logs()
    assert (log.run.project, log.run.run_group) == ("mine", "trial")
    rows = log.table("test/predictions")
    assert len(rows) == 31
    assert all(row["gold"].split(" (")[0] in row["text"] for row in rows)


def test_the_users_logger_gets_the_same_and_a_new_run_for_each_fit(encoder, files):
    trainer = {"max_steps": 1, "logger": WandbLogger("named", project="theirs")}
    pipeline = Pipeline.from_config("finetune", encoder=encoder, data=files, trainer=trainer, wandb=True)
    pipeline.fit()
    pipeline.fit()
    first, second = closed_logs()
    assert first.run.run_id != second.run.run_id
    for log in (first, second):
        assert (log.run.project, log.run.display_name) == ("theirs", "named")
        assert log.table("test/by_type")


@pytest.mark.parametrize("keeps", [False, True])
def test_a_comparison_is_one_group_and_sends_only_the_models_that_it_keeps(keeps, tiny_args):
    options = ["--seeds=0", "--trainer.max_steps=1", "--wandb", "--report=false", *["--keep_models"] * keeps]
    assert main(["compare", "--recipes=finetune", *tiny_args, *options, "--output_dir=trial"]) == 0
    found = closed_logs()
    assert [log.run.run_group for log in found] == ["trial"] * 3
    models = [artifact for log in found for artifact in log.records["artifact"] if artifact.type == "model"]
    assert len(models) == 3 * keeps
    assert all(Path(entry.local_path).exists() for model in models for entry in model.manifest.contents)


def test_a_run_that_the_user_opened_stays_open(fit):
    with wandb.init(project="theirs") as run:
        fit("--wandb")
        assert wandb.run is run
    (log,) = closed_logs()
    assert log.table("test/by_type")


def test_a_resumed_fit_goes_on_in_the_same_run(fit, monkeypatch):
    def stop_in_target(stage):
        if stage.name == "target":
            raise MemoryError

    with monkeypatch.context() as patch, pytest.raises(AssertionError):
        patch.setattr(FineTuner, "build", stop_in_target)
        fit("--wandb")
    time.sleep(1)  # The client names a folder by the run and the second.
    assert main(["fit", "--output_dir", "run", "--resume"]) == 0
    first, second = closed_logs()
    assert first.run.run_id == second.run.run_id
    assert [log.records["exit"][0].exit_code for log in (first, second)] == [1, 0]
    assert [log.history[0]["trainer/global_step"] for log in (first, second)] == [2, 4]


def test_without_a_login_nothing_is_trained(tiny_args, monkeypatch, tmp_path, capsys):
    for name in ("WANDB_MODE", "WANDB_API_KEY", "WANDB_IDENTITY_TOKEN_FILE"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setattr(wandb, "init", lambda **_: pytest.fail("A run was started."))
    with socket.socket() as unanswered:
        unanswered.bind(("127.0.0.1", 0))
        monkeypatch.setenv("WANDB_BASE_URL", f"http://127.0.0.1:{unanswered.getsockname()[1]}")
        assert main(["fit", *tiny_args, "--wandb", "--output_dir", "run"]) == 1
    assert "not logged in" in capsys.readouterr().err
    assert not Path("run").exists()


def test_the_client_is_not_imported_unless_asked(tiny_args):
    script = "import sys; from ner_da.cli import main; sys.exit(main(sys.argv[1:]) or 'wandb' in sys.modules)"
    fit = [sys.executable, "-c", script, "fit", "--config=finetune", *tiny_args, "--trainer.max_steps=1"]
    assert subprocess.run(fit, env={**os.environ, "WANDB_PROJECT": "mine"}).returncode == 0
