"""One Lightning Trainer a stage, all with the run's settings."""

import atexit
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, TypeVar

import torch
from pytorch_lightning import Callback, LightningModule, Trainer
from pytorch_lightning.callbacks import Checkpoint, ProgressBar
from pytorch_lightning.loggers import Logger
from pytorch_lightning.strategies import DDPStrategy, SingleDeviceStrategy
from pytorch_lightning.utilities.exceptions import MisconfigurationException

from ner_da.errors import NerDaError
from ner_da.nn.distributed import disconnect, from_first_process
from ner_da.nn.precision import PRECISIONS, best_precision, default_device
from ner_da.pipeline.checkpoints import TimedCheckpoint
from ner_da.pipeline.console import StageProgress
from ner_da.pipeline.failures import InterruptOnSigterm
from ner_da.stages.training import TrainingStage

T = TypeVar("T")

_DEFAULTS = {"devices": 1, "log_every_n_steps": 10, "enable_model_summary": False, "max_epochs": -1}
_VALIDATION = {"val_check_interval", "check_val_every_n_epoch", "limit_val_batches"}
REFUSED = {
    "min_steps": "Use --stages.NAME.min_steps.",
    "min_epochs": "Use --stages.NAME.epochs.",
    "overfit_batches": "Use --data.max_source and --data.budget.",
    "gradient_clip_algorithm": "Gradients are always clipped by their norm.",
}
_SECONDS_TO_BE_STOPPED = 3


class Trainers:
    """The `--trainer.*` settings. Clipping and accumulation are handed to the stages, which do them."""

    def __init__(self, settings: Mapping[str, Any]) -> None:
        given = {name: value for name, value in settings.items() if value is not None}
        _check(given)
        self.settings = {**_DEFAULTS, "accelerator": default_device().type, **given}
        self.accumulate = self.settings.pop("accumulate_grad_batches", None)
        self.clip = self.settings.pop("gradient_clip_val", None)
        self.shows_progress = self.settings.pop("enable_progress_bar", None) is not False
        callbacks = self.settings.pop("callbacks", [])
        self.callbacks = list(callbacks) if isinstance(callbacks, list | tuple) else [callbacks]
        self.given_loggers = self.settings.pop("logger", None)
        self.loggers: list[Logger] = []
        if not _VALIDATION & given.keys():
            self.settings["limit_val_batches"] = 0  # The Pipeline scores each stage's result anyway.
        if isinstance(given.get("val_check_interval"), int):
            self.settings["check_val_every_n_epoch"] = None  # A stage may be shorter than the interval.
        self._first = self.new([])
        self.device: torch.device = self._first.strategy.root_device
        self.settings.setdefault("precision", best_precision(self.device))
        self.precision: str = self.new([]).precision
        if self.precision not in PRECISIONS:
            raise NerDaError(f"Precision {self.precision} cannot train. Use one of {', '.join(PRECISIONS)}.")
        strategy = self._first.strategy
        is_ddp = isinstance(strategy, DDPStrategy) and strategy._start_method == "popen"
        if not is_ddp and not isinstance(strategy, SingleDeviceStrategy):
            raise NerDaError("Several devices need --trainer.strategy ddp, from a script or `ner-da fit`.")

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
        except (MisconfigurationException, ValueError, TypeError, RuntimeError, ImportError) as error:
            raise NerDaError(f"The --trainer options cannot be used: {error}") from error

    def launch(self, function: Callable[[], T]) -> T:
        """Calls `function` in every process of the run, once they can all reach each other."""
        strategy = self._first.strategy

        def connected() -> T:
            with self.ending_together():
                strategy.setup_environment()
                result = function()
            atexit.register(disconnect)
            return result

        return strategy.launcher.launch(connected, trainer=self._first) if strategy.launcher else connected()

    @contextmanager
    def ending_together(self) -> Iterator[None]:
        """On a failure the first process stops the others, so that an error which all share is told once."""
        try:
            yield
        except BaseException:
            # Lightning watches this list, and would kill this process too on finding a dead one there.
            watched = getattr(self._first.strategy.launcher, "procs", [])
            while watched:
                process = watched.pop()
                process.kill()
                process.wait()
            if not self._first.is_global_zero:
                time.sleep(_SECONDS_TO_BE_STOPPED)
            raise

    def fit(self, stage: LightningModule, checkpoint: TimedCheckpoint, logged_steps: int) -> None:
        """Trains the stage, going on from its checkpoint if there is one."""
        if isinstance(stage, TrainingStage):
            stage.accumulate = self.accumulate or stage.accumulate
            stage.clip = stage.clip if self.clip is None else self.clip
        trainer = self.new([checkpoint, InterruptOnSigterm()])
        # What callbacks and `self.log` send to loggers goes on from the earlier stages' steps.
        trainer.fit_loop.epoch_loop._batches_that_stepped = logged_steps
        saved = from_first_process(checkpoint.saved)
        try:
            trainer.fit(stage, ckpt_path=saved, weights_only=True)
        except SystemExit:  # Lightning's answer to Ctrl-C
            raise KeyboardInterrupt from None
        except (MisconfigurationException, RuntimeError) as error:
            if isinstance(error, RuntimeError) and not str(error).startswith("Early stopping"):
                raise
            raise NerDaError(f"The --trainer options cannot be used: {error}") from error


def _check(settings: Mapping[str, Any]) -> None:
    """Refuses what would train nothing, never end, or be ignored."""
    for name, instead in REFUSED.items():
        if settings.get(name) not in (None, 0, "norm"):
            raise NerDaError(f"--trainer.{name} does not apply to stages. {instead}")
    for name in (
        "max_steps",
        "max_epochs",
        "limit_train_batches",
        "val_check_interval",
        "accumulate_grad_batches",
    ):
        value = settings.get(name, 1)
        if isinstance(value, int | float) and value <= 0 and not (value == -1 and name.startswith("max_")):
            raise NerDaError(f"--trainer.{name} is {value}, and must be above 0.")
    if settings.get("gradient_clip_val", 0) < 0:
        raise NerDaError(
            f"--trainer.gradient_clip_val is {settings['gradient_clip_val']}, and must be 0 or more."
        )
