"""One Lightning Trainer a stage, all with the run's settings."""

import logging
import signal
import threading
import time
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

import torch
from pytorch_lightning import Callback, LightningModule, Trainer
from pytorch_lightning.callbacks import Checkpoint, ProgressBar
from pytorch_lightning.loggers import Logger
from pytorch_lightning.utilities.exceptions import MisconfigurationException
from rich.console import Console
from rich.markup import escape
from rich.progress import MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

from ner_da.errors import NerDaError
from ner_da.files import atomic
from ner_da.nn.distributed import from_first_process
from ner_da.nn.precision import PRECISIONS, best_precision, default_device
from ner_da.stages.training import TrainingStage

T = TypeVar("T")

_DEFAULTS = {"devices": 1, "log_every_n_steps": 10, "enable_model_summary": False, "max_epochs": -1}


class StageProgress(Callback):
    """A bar for each stage, on standard error."""

    def on_train_start(self, trainer: Trainer, stage: Any) -> None:
        columns = (*Progress.get_default_columns(), MofNCompleteColumn(), TimeElapsedColumn())
        self.bar = Progress(
            *columns,
            TextColumn("{task.fields[loss]}"),
            console=Console(stderr=True),
            refresh_per_second=2,
            redirect_stdout=False,
            disable=not trainer.is_global_zero,
        )
        label = escape(f"{stage.name} ({type(stage).__name__})")
        self.task = self.bar.add_task(label, total=stage.total_steps, completed=trainer.global_step, loss="")
        self.bar.start()

    def on_train_batch_end(self, trainer: Trainer, stage: Any, *_: Any) -> None:
        losses = (point["loss"] for point in reversed(stage.state.notes.get("curve", [])) if "loss" in point)
        self.bar.update(
            self.task, completed=trainer.global_step, loss=next((f"loss {x:.3f}" for x in losses), "")
        )

    def on_train_end(self, *_: Any) -> None:
        if hasattr(self, "bar") and self.bar.live.is_started:
            self.bar.stop()

    on_exception = on_train_end


class TimedCheckpoint(Callback):
    """Replaces the stage's one checkpoint, atomically, every so many seconds."""

    def __init__(self, file: Path, seconds: float) -> None:
        self.file, self.seconds, self.last = file, seconds, time.monotonic()

    def on_train_batch_end(self, trainer: Trainer, stage: Any, *_: Any) -> None:
        is_last = trainer.global_step >= stage.total_steps
        if not is_last and from_first_process(lambda: time.monotonic() - self.last >= self.seconds):
            with atomic(self.file) if trainer.is_global_zero else _unused(self.file) as scratch:
                trainer.save_checkpoint(scratch, weights_only=False)
            self.last = time.monotonic()


@contextmanager
def _unused(file: Path) -> Iterator[Path]:
    yield file  # Only the first process writes, but all must ask.


class Trainers:
    """The `--trainer.*` settings. Clipping and accumulation are handed to the stages, which do them."""

    def __init__(self, settings: Mapping[str, Any]) -> None:
        self.settings = {**_DEFAULTS, "accelerator": default_device().type, **settings}
        self.accumulate = self.settings.pop("accumulate_grad_batches", None)
        self.clip = self.settings.pop("gradient_clip_val", None)
        self.shows_progress = self.settings.pop("enable_progress_bar", None) is not False
        callbacks = self.settings.pop("callbacks", None) or []
        self.callbacks = callbacks if isinstance(callbacks, list) else [callbacks]
        self.given_loggers = self.settings.pop("logger", None)
        self.loggers: list[Logger] = []
        if not {"val_check_interval", "check_val_every_n_epoch", "limit_val_batches"} & self.settings.keys():
            self.settings["limit_val_batches"] = 0  # The Pipeline scores each stage's result anyway.
        self._first = self.new([])
        self.device: torch.device = self._first.strategy.root_device
        if self.settings.get("precision") is None:
            self.settings["precision"] = best_precision(self.device)
        self.precision: str = self.new([]).precision
        if self.precision not in PRECISIONS:
            raise NerDaError(f"Precision {self.precision} cannot train. Use one of {', '.join(PRECISIONS)}.")

    def new(self, callbacks: list[Callback]) -> Trainer:
        own = [*self.callbacks, *callbacks]
        settings = {"enable_checkpointing": any(isinstance(c, Checkpoint) for c in own), **self.settings}
        has_own_bar = any(isinstance(callback, ProgressBar) for callback in own)
        if self.shows_progress and not has_own_bar:
            own.append(StageProgress())
        try:
            return Trainer(
                logger=self.loggers or False, callbacks=own, enable_progress_bar=has_own_bar, **settings
            )
        except (MisconfigurationException, ValueError, TypeError) as error:
            raise NerDaError(f"The --trainer options cannot be used: {error}") from error

    def launch(self, function: Callable[[], T]) -> T:
        """Calls `function` in every process of the run, once they can all reach each other."""
        strategy = self._first.strategy

        def connected() -> T:
            strategy.setup_environment()
            return function()

        if strategy.launcher is None:
            return connected()
        if type(strategy.launcher).__name__ != "_SubprocessScriptLauncher":
            raise NerDaError(
                "A Pipeline on several devices needs the ddp strategy, from a script or `ner-da fit`."
            )
        return strategy.launcher.launch(connected, trainer=self._first)

    def fit(self, stage: LightningModule, checkpoint: Path, seconds: float) -> None:
        """Trains the stage, going on from `checkpoint` if there is one."""
        if isinstance(stage, TrainingStage):
            stage.accumulate = self.accumulate or stage.accumulate
            stage.clip = stage.clip if self.clip is None else self.clip
        trainer = self.new([TimedCheckpoint(checkpoint, seconds)])
        on_interrupt = signal.getsignal(signal.SIGINT)
        try:
            trainer.fit(
                stage,
                ckpt_path=from_first_process(lambda: checkpoint if checkpoint.exists() else None),
                weights_only=True,
            )
        except SystemExit:
            # Lightning answers Ctrl-C and SIGTERM by exiting, and leaves Ctrl-C ignored.
            if threading.current_thread() is threading.main_thread():
                signal.signal(signal.SIGINT, on_interrupt)
            raise KeyboardInterrupt from None


@contextmanager
def quiet_lightning() -> Iterator[None]:
    """Hides the advice that Lightning would repeat for every stage."""
    loggers = [logging.getLogger(name) for name in ("pytorch_lightning", "lightning_fabric")]
    levels = [logger.level for logger in loggers]
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="(pytorch_lightning|lightning_fabric)")
        try:
            for logger in loggers:
                logger.setLevel(logging.WARNING)
            yield
        finally:
            for logger, level in zip(loggers, levels, strict=True):
                logger.setLevel(level)
