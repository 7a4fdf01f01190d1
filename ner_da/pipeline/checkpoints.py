"""The checkpoint from which a stage in training resumes."""

import time
import zipfile
from pathlib import Path
from typing import Any

import torch
from pytorch_lightning import Callback, Trainer
from pytorch_lightning.plugins.io import TorchCheckpointIO

from ner_da.errors import log
from ner_da.files import atomic
from ner_da.nn.distributed import from_first_process


class Stopwatch:
    """The seconds that a stage has taken, including those up to the checkpoint that it resumed from."""

    def __init__(self) -> None:
        self.started, self.earlier = time.perf_counter(), 0.0

    @property
    def seconds(self) -> float:
        return self.earlier + time.perf_counter() - self.started


class TimedCheckpoint(Callback):
    """Replaces the stage's one checkpoint every so many seconds."""

    def __init__(self, file: Path, seconds: float, stopwatch: Stopwatch) -> None:
        self.file, self.seconds, self.stopwatch = file, seconds, stopwatch
        self.last = time.monotonic()

    def saved(self) -> Path | None:
        """The file to go on from. One that a power cut left short costs only the stage's steps so far."""
        if zipfile.is_zipfile(self.file):
            log.info(f"Going on from the checkpoint {self.file}.")
            return self.file
        if self.file.exists():
            log.warning(f"The checkpoint {self.file} is damaged, so its stage starts again.")
        return None

    def on_train_batch_end(self, trainer: Trainer, stage: Any, *_: Any) -> None:
        is_last = trainer.global_step >= stage.total_steps
        if not is_last and from_first_process(lambda: time.monotonic() - self.last >= self.seconds):
            usual, trainer.strategy.checkpoint_io = trainer.strategy.checkpoint_io, _DirectIO()
            trainer.save_checkpoint(self.file, weights_only=False)
            trainer.strategy.checkpoint_io = usual
            self.last = time.monotonic()

    def state_dict(self) -> dict[str, Any]:
        return {"seconds": self.stopwatch.seconds}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self.stopwatch.earlier = max(self.stopwatch.earlier, state_dict["seconds"])


class _DirectIO(TorchCheckpointIO):
    """Lightning would hold the whole checkpoint in memory twice, and pass it through the temporary folder."""

    def save_checkpoint(self, checkpoint: dict[str, Any], path: Any, storage_options: Any = None) -> None:
        with atomic(Path(path)) as scratch, scratch.open("wb") as file:
            torch.save(checkpoint, file)
