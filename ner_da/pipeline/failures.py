"""How a fit ends when it cannot finish: with the cause, the way on, and the last good model."""

import errno
import shlex
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from pytorch_lightning import Callback

from ner_da.errors import NerDaError
from ner_da.pipeline.console import is_first_process
from ner_da.pipeline.folder import RunFolder

_NO_MEMORY = ("can't allocate memory", "out of memory")
_NO_SPACE = ("No space left", "Disk quota exceeded")
_NO_PEER = ("by peer", "remote process exited")


@contextmanager
def explaining_failure(folder: RunFolder) -> Iterator[None]:
    try:
        yield
    except (Exception, KeyboardInterrupt) as error:
        try:
            is_saved = is_first_process() and folder.publish_model()
        except OSError:
            is_saved = False
        kept = f"The last finished stage's model is in {folder.model}. " if is_saved else ""
        resume = f"{kept}To go on: ner-da fit --output_dir {shlex.quote(str(folder.path))} --resume"
        if isinstance(error, KeyboardInterrupt):
            raise KeyboardInterrupt(resume) from None
        if cause := _passing_cause(error):
            raise NerDaError(f"{cause} {resume}") from error
        if isinstance(error, NerDaError | OSError) and kept:
            raise NerDaError(f"{str(error).rstrip('.')}. {kept}".strip()) from error
        raise


def _passing_cause(error: BaseException | None) -> str | None:
    """A cause that lies outside the fit, so that resuming can succeed. Libraries wrap these in their own."""
    while error is not None:
        text = str(error) if isinstance(error, RuntimeError | OSError) else ""
        if isinstance(error, torch.OutOfMemoryError | MemoryError) or any(s in text for s in _NO_MEMORY):
            return (
                "Out of memory. Free some and resume, or start again with "
                "--trainer.accumulate_grad_batches 4 or a smaller --encoder."
            )
        if getattr(error, "errno", None) in (errno.ENOSPC, errno.EDQUOT) or any(s in text for s in _NO_SPACE):
            return "The disk is full: free some space."
        if isinstance(error, RuntimeError) and any(sign in text for sign in _NO_PEER):
            return "Another process of the fit stopped."
        error = error.__context__
    return None


def _interrupt_on_sigterm() -> Any:
    is_main = threading.current_thread() is threading.main_thread()
    return signal.signal(signal.SIGTERM, signal.default_int_handler) if is_main else None


@contextmanager
def interruptible() -> Iterator[None]:
    """SIGTERM acts as Ctrl-C. Afterwards both are as before: Lightning would leave Ctrl-C ignored."""
    on_interrupt, on_terminate = signal.getsignal(signal.SIGINT), _interrupt_on_sigterm()
    try:
        yield
    finally:
        if on_terminate is not None:
            signal.signal(signal.SIGTERM, on_terminate)
            signal.signal(signal.SIGINT, on_interrupt)


class InterruptOnSigterm(Callback):
    """Replaces Lightning's handler, which starts a broadcast that the other processes may never join."""

    def on_train_start(self, *_: Any) -> None:
        _interrupt_on_sigterm()
