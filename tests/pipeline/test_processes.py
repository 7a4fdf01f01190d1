"""Fits on several CPU processes, with no flag but --trainer.devices."""

import json
import subprocess
from pathlib import Path

import pytest

from pipeline.wandb_log import logs

STAGES = """
import os
from pathlib import Path

from ner_da import FineTuner, NerDaError, Stage
from ner_da.pipeline import fingerprints


class Witness(Stage):
    def run(self, state):
        sets = {name: fingerprints.of_examples(examples) for name, examples in state.sets.items()}
        models = {name: fingerprints.of_tagger(tagger) for name, tagger in state.models.items()}
        Path(f"seen-by-{os.environ['LOCAL_RANK']}").write_text(repr((sets, models)))


class Failing(FineTuner):
    def __init__(self, ranks: list[int], **kwargs):
        super().__init__(**kwargs)
        self.ranks = ranks

    def loss(self, batch):
        if self.global_rank in self.ranks and self.global_step == 1:
            raise NerDaError("The stage gave up.")
        return super().loss(batch)
"""


@pytest.fixture
def launch(command, tiny_args):
    """Returns once every process has ended, because they all hold the pipes."""
    Path("own_stages.py").write_text(STAGES)

    def run(*args, devices=2, out="run"):
        options = [*tiny_args, "--trainer.max_steps=3", f"--trainer.devices={devices}", "--output_dir", out]
        return subprocess.run([*command, "fit", *options, *args], capture_output=True, text=True, timeout=600)

    return run


def metrics(run="run"):
    return json.loads(Path(run, "metrics.json").read_text())


@pytest.mark.parametrize(
    "options",
    [
        "quickstart --trainer.precision=bf16-mixed --wandb --checkpoint_seconds=0",
        pytest.param("quickstart --data.budget=0", marks=pytest.mark.slow),
        pytest.param("default", marks=pytest.mark.slow),
        pytest.param("daml", marks=pytest.mark.slow),
    ],
)
def test_the_processes_end_with_the_same_data_and_weights(options, launch, small_stages):
    preset, *more = options.split()
    done = launch("--config", preset, *more, *small_stages(preset), "--stages.witness=own_stages.Witness")
    assert done.returncode == 0, done.stderr
    assert Path("seen-by-0").read_text() == Path("seen-by-1").read_text()
    assert done.stdout.count("Stages") == done.stderr.count("Fitting in") == 1
    assert metrics()["stages"][0]["sentences"] > 0
    assert not Path("run/checkpoints").exists()
    assert [len(log.table("test/by_type")) for log in logs()] == [3] * ("--wandb" in more)


@pytest.mark.parametrize("devices", [pytest.param(2, marks=pytest.mark.slow), 3])
def test_scores_do_not_depend_on_the_processes(devices, launch, fit, trained):
    # A rate of 0 keeps the weights, so that only the scoring can differ.
    options = [
        "--encoder",
        trained,
        "--stages.target.lr=0",
        "--stages.target.head_lr=0",
        "--trainer.precision=32",
    ]
    alone = fit(*options, out="alone", steps=3)
    done = launch("--config=finetune", *options, devices=devices)
    assert done.returncode == 0, done.stderr
    assert 0 < alone["test"]["f1"] < 1
    assert metrics()["test"] == alone["test"]
    for key in ("val", "sentences"):
        assert metrics()["stages"][0][key] == alone["stages"][0][key]


@pytest.mark.parametrize("ranks", [[1], *(pytest.param(r, marks=pytest.mark.slow) for r in ([0], [0, 1]))])
def test_one_failure_ends_every_process(ranks, launch):
    done = launch("--config=finetune", "--stages.target=own_stages.Failing", f"--stages.target.ranks={ranks}")
    assert done.returncode == 1, done.stderr
    assert done.stderr.count("The stage gave up.") == 1
    assert "Traceback" not in done.stderr
    assert Path("run/model/tagger.json").exists()
