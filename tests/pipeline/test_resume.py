"""A fit that is stopped at any moment goes on to the same weights."""

import json
import multiprocessing
import os
import random
import shutil
import signal
import time
from pathlib import Path

import pytest
from pytorch_lightning import Callback

from ner_da import CrossDomainDataModule, FineTuner, NerDaError, Pipeline
from ner_da.cli import main
from ner_da.files import write_text
from ner_da.pipeline import checkpoints
from ner_da.pipeline.folder import RunFolder


class Interrupter(Callback):
    """Presses Ctrl-C after every so many steps, and lists the steps that were taken."""

    def __init__(self, every):
        self.every, self.steps, self.taken = every, [], 0

    def on_train_batch_start(self, trainer, stage, *_):
        if self.taken == self.every:
            self.taken = 0
            raise KeyboardInterrupt
        self.taken += 1
        self.steps.append((stage.name, trainer.global_step))


def without_seconds(metrics):
    return {**metrics, "stages": [{**record, "seconds": None} for record in metrics["stages"]]}


@pytest.mark.parametrize(
    ("preset", "budget", "length"),
    [
        ("pdaln", 20, {"max_steps": 6}),
        ("pdaln", 0, {"max_steps": 6}),
        ("default", 20, {"max_steps": 3}),
        ("finetune", 40, {"max_epochs": 3}),
    ],
)
def test_an_interrupted_fit_ends_as_an_unbroken_one(preset, budget, length, encoder, files, weights):
    def fit(folder, callback):
        settings = {"encoder": encoder, "data": {**files, "budget": budget}, "checkpoint_seconds": 0}
        trainer = {**length, "callbacks": [callback]}
        return Pipeline.from_config(preset, output_dir=folder, resume=True, trainer=trainer, **settings).fit()

    watcher, interrupter = Interrupter(None), Interrupter(5 if preset == "pdaln" else 2)
    unbroken = fit("unbroken", watcher)
    for _ in range(len(watcher.steps) // interrupter.every - (len(watcher.steps) % interrupter.every == 0)):
        with pytest.raises(KeyboardInterrupt, match="--output_dir broken --resume"):
            fit("broken", interrupter)
    resumed = fit("broken", interrupter)
    assert interrupter.steps == watcher.steps
    assert weights("broken") == weights("unbroken")
    assert without_seconds(resumed.metrics) == without_seconds(unbroken.metrics)
    assert not Path("broken/checkpoints").exists()


@pytest.fixture
def stopped(encoder, files):
    """A run in `run`, stopped in its second stage, with its data in `data`."""
    shutil.copytree(Path(files["source"]).parent, "data")
    data = CrossDomainDataModule("data/source.conll", "data/target.conll", test="data/test.conll")
    stages = {"source": FineTuner(data="source", steps=2), "target": FineTuner(steps=4)}
    with pytest.raises(KeyboardInterrupt):
        Pipeline(stages, encoder, "run", checkpoint_seconds=0, trainer={"callbacks": Interrupter(4)}).fit(
            data
        )
    return ["fit", "--output_dir", "run", "--resume"]


@pytest.mark.parametrize(
    ("option", "cause"),
    [
        ("--stages.target.lr=0.1", "stages.target.lr was None and is now 0.1"),
        ("--stages.source=null", "stages.source was"),
        ("--stages.more=FineTuner", "the order of stages"),
        ("--seed_everything=1", "seed_everything was 0"),
        ("--data.budget=5", "data.budget was None"),
        ("--trainer.max_steps=1", "trainer.max_steps was None"),
    ],
)
def test_a_changed_config_is_refused(option, cause, stopped, capsys):
    assert main([*stopped, option]) == 1
    assert cause in capsys.readouterr().err


def test_changed_data_is_refused_until_it_is_restored(stopped, capsys):
    original = Path("data/target.conll").read_text()
    Path("data/target.conll").write_text(original.replace("B-PER", "B-LOC", 1).replace("I-PER", "I-LOC", 1))
    assert main(stopped) == 1
    assert "its data changed" in capsys.readouterr().err
    Path("data/target.conll").write_text(original)
    assert main([*stopped, "--trainer.log_every_n_steps=1"]) == 0


def test_a_finished_run_resumes_to_itself(stopped, weights, monkeypatch):
    assert main(stopped) == 0
    before = weights("run"), Path("run/metrics.json").read_text(), Path("run/report.html").read_text()
    Path("run/report.html").unlink()
    monkeypatch.setattr(Pipeline, "execute", lambda *_: pytest.fail("A stage ran."))
    assert main(stopped) == 0
    assert (
        weights("run"),
        Path("run/metrics.json").read_text(),
        Path("run/report.html").read_text(),
    ) == before
    assert not Path("run/checkpoints").exists()


def test_two_fits_cannot_share_a_folder(stopped):
    with RunFolder(Path("run")).locked(), pytest.raises(NerDaError, match="Another fit is running"):
        Pipeline.from_config("run/config.yaml", output_dir="run", resume=True).fit()


@pytest.mark.parametrize("size", [0, 5000])
def test_a_checkpoint_that_was_cut_short_costs_only_its_stage(size, stopped, weights, capsys):
    shutil.copytree("run", "sound")
    os.truncate("run/checkpoints/target.0.ckpt", size)
    assert main(stopped) == 0
    assert "its stage starts again" in capsys.readouterr().err
    assert main(["fit", "--output_dir", "sound", "--resume"]) == 0
    assert weights("run") == weights("sound")


@pytest.mark.parametrize("file", ["progress.json", "source.model-0/model.safetensors"])
def test_damaged_progress_is_named_with_a_fix_that_works(file, stopped, capsys):
    os.truncate(f"run/checkpoints/{file}", 0)
    assert main(stopped) == 1
    message = capsys.readouterr().err.splitlines()[-1]
    assert message.endswith("is damaged. Delete run/checkpoints, and --resume starts the run again.")
    shutil.rmtree("run/checkpoints")
    assert main(stopped) == 0


def test_a_deleted_model_is_not_sought_on_the_hub(stopped, monkeypatch, capsys):
    assert main(stopped) == 0
    shutil.rmtree("run/model")
    monkeypatch.setattr("huggingface_hub.hf_hub_download", lambda *_: pytest.fail("The hub was asked."))
    assert main(stopped) == 1
    assert "no such folder" in capsys.readouterr().err


@pytest.mark.parametrize("config", ["lr: 0.1", "stages: [a, b]", "[1]", "a: !!python/tuple [1]"])
def test_another_tools_folder_is_left_as_it_is(config, tiny_args, capsys):
    theirs = {"config.yaml": config, "metrics.json": "{}", "checkpoints/best.ckpt": "weights"}
    for name, text in theirs.items():
        write_text(Path("theirs", name), text)
    assert main(["fit", "--config", "finetune", *tiny_args, "--output_dir", "theirs", "--resume"]) == 1
    assert capsys.readouterr().err.endswith("overwrites nothing. Choose another --output_dir.\n")
    found = (file for file in Path("theirs").rglob("*") if file.is_file())
    assert {file.relative_to("theirs").as_posix(): file.read_text() for file in found} == theirs


def test_the_users_checkpoints_outlive_ours(fit):
    fit("--trainer.enable_checkpointing", "true", "--trainer.logger=false", "--checkpoint_seconds=0")
    kept = {file.name for file in Path("run/checkpoints").iterdir()}
    assert kept == {"epoch=0-step=2.ckpt", "epoch=0-step=2-v1.ckpt"}


def test_a_resumed_stage_counts_its_earlier_seconds(request, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(checkpoints.Stopwatch, "seconds", 1e6)
        resume = request.getfixturevalue("stopped")
    assert main(resume) == 0
    assert json.loads(Path("run/metrics.json").read_text())["stages"][1]["seconds"] > 1e6


def stages_done(run):
    try:
        return len(json.loads(Path(run, "checkpoints/progress.json").read_text())["done"])
    except FileNotFoundError:
        return 99 if Path(run, "metrics.json").exists() else -1


@pytest.mark.slow
def test_a_fit_survives_sigkill_at_twenty_random_moments(tiny_args, weights):
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["ner_da.api", "ner_da.cli.fit", "transformers.models.bert.modeling_bert"])

    def start(run, *more):
        options = ["--trainer.max_steps=12", "--checkpoint_seconds=0.05", "--output_dir", run, *more]
        process = context.Process(target=main, args=(["fit", "--config", "pdaln", *tiny_args, *options],))
        process.start()
        return process

    start("unbroken").join()
    expected = json.loads(Path("unbroken/metrics.json").read_text())
    # After the last stage come the test score, the model and the report.
    lengths = [*(record["seconds"] for record in expected["stages"]), 0.1]
    rng, killed_in = random.Random(0), []
    while len(killed_in) < 20:
        run, stage = f"run-{rng.random()}", len(killed_in) % len(lengths)
        process = start(run)
        while process.is_alive() and stages_done(run) < stage:
            time.sleep(0.001)
        time.sleep(rng.uniform(0, lengths[stage]))
        process.kill()
        process.join()
        if process.exitcode == -signal.SIGKILL:
            killed_in.append(stages_done(run))
        start(run, "--resume").join()
        assert weights(run) == weights("unbroken")
        assert without_seconds(json.loads(Path(run, "metrics.json").read_text())) == without_seconds(expected)
        assert sorted(os.listdir(run)) == sorted(os.listdir("unbroken"))  # noqa: PTH208
    print("Stages done when killed:", killed_in)
    assert len(set(killed_in)) >= len(lengths) - 2
