"""Cuts a pipe's texts wherever it pauses, so that answers do not wait for a full batch."""

import time
from collections.abc import Iterator
from queue import Empty, Queue
from threading import Thread

from ner_da.data.example import Example

_PATIENCE_SECONDS = 0.05
_READ_AHEAD = 1024


def bursts(texts: Iterator[Example]) -> Iterator[Iterator[Example]]:
    """Runs of texts, each of which ends once it has kept its reader waiting. Read each to its end."""
    arrived: Queue[Example | Exception | None] = Queue(_READ_AHEAD)
    is_open = True

    def read() -> None:
        try:
            for text in texts:
                arrived.put(text)
            arrived.put(None)
        except Exception as error:
            arrived.put(error)

    def burst() -> Iterator[Example]:
        nonlocal is_open
        item, patience = arrived.get(), _PATIENCE_SECONDS
        while isinstance(item, Example):
            yield item
            started = time.monotonic()
            try:
                item = arrived.get(timeout=max(patience, 0))
            except Empty:
                return
            patience -= time.monotonic() - started
        is_open = False
        if item is not None:
            raise item

    Thread(target=read, daemon=True).start()
    while is_open:
        yield burst()
