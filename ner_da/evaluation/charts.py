"""The arithmetic behind the report's charts, which its templates draw as SVG."""

import math
from collections.abc import Iterable, Sequence
from typing import TypeVar

T = TypeVar("T")

_TICKS = 4


class Axis:
    """Maps a range of values onto pixels from `start` to `end`, and has round `ticks` within it."""

    def __init__(self, values: Iterable[float], start: float, end: float) -> None:
        finite = [value for value in values if math.isfinite(value)] or [0.0]
        self.low, self.high, self.start, self.end = min(finite), max(finite), start, end
        if math.isclose(self.low, self.high):
            self.high = self.low + 1
        rough = (self.high - self.low) / _TICKS
        unit = 10.0 ** math.floor(math.log10(rough))
        step = unit * min((1, 2, 5, 10), key=lambda factor: abs(math.log(factor * unit / rough)))
        self.ticks = [n * step for n in range(math.ceil(self.low / step), math.floor(self.high / step) + 1)]

    def __call__(self, value: float) -> float:
        return round(self.start + (value - self.low) / (self.high - self.low) * (self.end - self.start), 1)


def thinned(items: Sequence[T], most: int) -> list[T]:
    """At most `most` items, evenly spread from the first to the last."""
    if len(items) <= most:
        return list(items)
    return [items[round(n * (len(items) - 1) / (most - 1))] for n in range(most)]
