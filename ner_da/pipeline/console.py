"""What a fit shows on standard error while it runs."""

import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from pytorch_lightning import Callback, Trainer
from pytorch_lightning.utilities import rank_zero_only
from rich.console import Console
from rich.markup import escape
from rich.progress import MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

from ner_da.errors import log


def is_first_process() -> bool:
    """Known from the environment, even before the processes are connected."""
    return getattr(rank_zero_only, "rank", 0) == 0


class StageProgress(Callback):
    """A bar for each stage."""

    def on_train_start(self, trainer: Trainer, stage: Any) -> None:
        columns = (*Progress.get_default_columns(), MofNCompleteColumn(), TimeElapsedColumn())
        self.bar = Progress(
            *columns,
            TextColumn("{task.fields[loss]}"),
            console=Console(stderr=True, force_jupyter=False),  # A live bar there would need ipywidgets.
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

    def on_exception(self, *_: Any) -> None:
        self.on_train_end()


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


@contextmanager
def first_process_speaks() -> Iterator[None]:
    """Notices show, as Lightning's do, without any set-up of logging; and once however many processes run."""
    level = log.level
    handlers = [] if log.hasHandlers() else [logging.StreamHandler()]
    log.handlers += handlers
    log.setLevel((level or logging.INFO) if is_first_process() else logging.ERROR)
    try:
        yield
    finally:
        log.setLevel(level)
        for handler in handlers:
            log.removeHandler(handler)
