"""A fit that cannot finish says why, keeps the last good model, and can go on."""

import errno
import os
import signal
import tempfile
from pathlib import Path

import pytest
import torch

from ner_da import FineTuner, Tagger
from ner_da.cli import main
from ner_da.files import atomic, write_text


def send(number):
    return lambda loss: os.kill(os.getpid(), number) or loss


def exhaust_gpu(loss):
    raise torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 2.00 GiB")


FAULTS = {
    "Ctrl-C": (send(signal.SIGINT), 130, "Interrupted."),
    "SIGTERM": (send(signal.SIGTERM), 130, "Interrupted."),
    "not finite": (lambda loss: loss * torch.nan, 1, "The loss of target is not finite"),
    "no memory": (lambda loss: torch.empty(2**60, dtype=torch.uint8), 1, "Out of memory."),
    "no GPU memory": (exhaust_gpu, 1, "Out of memory."),
}


@pytest.fixture
def fails(fit, tiny_args, weights, capsys, monkeypatch):
    """Checks a fit whose second stage meets a fault, which `inject` patches in."""

    def check(inject, code, cause):
        fit("--stages.target=null", out="first_stage", steps=3)
        fit(out="unbroken", steps=3)
        handlers = [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)]
        options = ["--trainer.max_steps=3", "--checkpoint_seconds=0", "--output_dir=run"]
        with monkeypatch.context() as patch:
            inject(patch)
            assert main(["fit", "--config", "finetune", *tiny_args, *options]) == code
        message = capsys.readouterr().err.splitlines()[-1]
        assert cause in message
        assert "model is in run/model" in message
        assert handlers == [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)]
        assert weights("run") == weights("first_stage")
        assert Tagger.load("run/model").is_trained
        assert not list(Path("run").rglob("*.partial"))
        assert main(["fit", "--output_dir=run", "--resume"]) == 0
        assert weights("run") == weights("unbroken")

    return check


@pytest.fixture
def _default_interrupt():
    """A process started in the background ignores Ctrl-C."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


@pytest.mark.usefixtures("_default_interrupt")
@pytest.mark.parametrize(("fault", "code", "cause"), FAULTS.values(), ids=list(FAULTS))
def test_a_fault_in_a_step(fault, code, cause, fails):
    sound = FineTuner.loss

    def loss(stage, batch):
        is_due = stage.name == "target" and stage.global_step == 2
        return fault(sound(stage, batch)) if is_due else sound(stage, batch)

    fails(lambda patch: patch.setattr(FineTuner, "loss", loss), code, cause)


def test_a_full_disk(fails):
    class FullDisk:
        def __init__(self, file):
            self.file, self.flush = file, file.flush

        def write(self, data):
            if self.file.tell() > 5000:
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
            return self.file.write(data)

    save = torch.save

    def save_to_full_disk(checkpoint, file):
        save(checkpoint, FullDisk(file) if "target" in Path(file.name).name else file)

    fails(lambda patch: patch.setattr(torch, "save", save_to_full_disk), 1, "The disk is full")


def test_checkpoints_need_no_temporary_folder(fit, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", "/nowhere")
    assert fit("--checkpoint_seconds=0")["test"]


@pytest.mark.parametrize("name", ["", "inner"])
def test_a_failed_write_leaves_what_was_there(name):
    write_text(Path("kept", name), "old")
    with pytest.raises(KeyboardInterrupt), atomic(Path("kept")) as scratch:
        write_text(scratch / name, "half")
        raise KeyboardInterrupt
    assert Path("kept", name).read_text() == "old"
    assert list(Path().iterdir()) == [Path("kept")]
