"""What a fit writes, and what the Trainer's options do to it."""

import csv
import json
from pathlib import Path

import pytest
from pytorch_lightning import Callback
from pytorch_lightning.callbacks import LearningRateMonitor

from ner_da import CrossDomainDataModule, FineTuner, NerDaError, Pipeline
from ner_da.cli import main


def curve(stage, run="run"):
    return json.loads(Path(run, "stages", stage, "notes.json").read_text())["curve"]


def logged(folder="run/logs"):
    with next(Path(folder).rglob("metrics.csv")).open() as file:
        return [{key: float(value) for key, value in row.items() if value} for row in csv.DictReader(file)]


def test_a_fit_learns_and_leaves_its_folder_complete(fit, capsys, files):
    rates = [
        f"--stages.{name}.{rate}" for name in ("source", "target") for rate in ("lr=3e-3", "head_lr=1e-2")
    ]
    metrics = fit(*rates, "--stages.source.steps=80", "--stages.target.steps=20", steps=None)
    assert metrics["test"]["f1"] > 0.8
    names = {"config.yaml", "logs", "metrics.json", "model", "report.html", "stages"}
    assert {entry.name for entry in Path("run").iterdir()} == names
    assert [(r["name"], r["kept"], r["sentences"]) for r in metrics["stages"]] == [
        ("FineTuner", True, 80 * 32),
        ("FineTuner", True, 20 * 20),
    ]
    assert f"{100 * metrics['test']['f1']:.1f}" in capsys.readouterr().out
    steps = [row["step"] for row in logged()]
    assert steps == sorted(steps)
    assert logged()[-1]["test/f1"] == metrics["test"]["f1"]
    assert main(["test", "--model", "run", "--input", files["test"], "--json"]) == 0
    assert json.loads(capsys.readouterr().out) == metrics["test"]


def test_a_pipeline_fits_twice_alike_and_another_seed_differs(encoder, files, weights):
    pipeline = Pipeline.from_config("pdaln", encoder=encoder, trainer={"max_steps": 3}, report=False)
    data = CrossDomainDataModule(**files, budget=20)
    first, second = pipeline.fit(data), pipeline.fit(data)
    pipeline.seed = 1
    assert first.folder != second.folder
    assert weights(first.folder) == weights(second.folder) != weights(pipeline.fit(data).folder)
    assert not (first.folder / "report.html").exists()


def test_a_run_is_never_overwritten_and_its_tagger_can_start_another(encoder, files, weights):
    data = CrossDomainDataModule(**files)
    pipeline = Pipeline([FineTuner(steps=2)], encoder, "first")
    run = pipeline.fit(data)
    before = weights("first")
    with pytest.raises(NerDaError, match="overwrites nothing"):
        pipeline.fit(data)
    Pipeline([FineTuner(steps=2)], run.tagger, "second").fit(data)
    run.tagger.save("copy/model")
    assert weights("first") == weights("copy") == before != weights("second")


@pytest.mark.parametrize(
    ("options", "steps"),
    [
        ("max_steps=3", 3),
        ("fast_dev_run", 1),
        ("max_epochs=2", 8),
        ("max_steps=3 --trainer.limit_train_batches=2", 3),
    ],
)
def test_the_trainer_sets_the_length(options, steps, fit):
    metrics = fit(*f"--trainer.{options}".split(), steps=None)
    assert metrics["stages"][0]["sentences"] == 32 * steps


@pytest.mark.parametrize(("interval", "steps"), [("2", [2, 4, 6]), ("0.5", [3, 6]), ("50", [])])
def test_validation_within_a_stage(interval, steps, fit, weights):
    fit(steps=6, out="plain")
    fit("--trainer.val_check_interval", interval, steps=6)
    assert [point["step"] for point in curve("source") if "val_f1" in point][: len(steps)] == steps
    assert weights("run") == weights("plain")


@pytest.mark.parametrize(
    "option", ["precision=bf16-mixed", "accumulate_grad_batches=2", "gradient_clip_val=1e-9"]
)
def test_numeric_options_change_the_weights_but_hardly_the_loss(option, fit, weights):
    plain = fit("--trainer.precision=32", out="plain")
    changed = fit("--trainer.precision=32", f"--trainer.{option}")
    assert weights("run") != weights("plain")
    assert curve("source")[0]["loss"] == pytest.approx(curve("source", "plain")[0]["loss"], rel=0.05)
    assert changed["stages"][0]["sentences"] == plain["stages"][0]["sentences"]


def test_the_users_logger_and_callbacks_from_the_command_line(fit):
    logger = ["--trainer.logger", "CSVLogger", "--trainer.logger.save_dir", "mine"]
    saver = ["--trainer.callbacks+=ModelCheckpoint", "--trainer.callbacks.dirpath=saved"]
    fit(*logger, *saver)
    assert {"source/loss", "target/loss", "target/val_f1", "test/f1"} <= {
        k for row in logged("mine") for k in row
    }
    assert list(Path("saved").glob("*.ckpt"))
    assert not Path("run/logs").exists()
    fit("--trainer.logger=false", out="silent")
    assert not Path("silent/logs").exists()


def test_callbacks_see_every_stage_and_log_on_one_rising_step(encoder, files):
    class Watcher(Callback):
        def on_train_end(self, trainer, stage):
            seen.append(stage.name)

    seen = []
    trainer = {"max_steps": 3, "log_every_n_steps": 1, "callbacks": [Watcher(), LearningRateMonitor("step")]}
    Pipeline.from_config("finetune", encoder=encoder, data=files, output_dir="run", trainer=trainer).fit()
    assert seen == ["source", "target"]
    assert [row["step"] for row in logged() if any(key.startswith("lr-") for key in row)] == list(range(6))
