"""Seeded samples of examples."""

import heapq
import random
from collections.abc import Iterable
from typing import TypeVar

from ner_da.errors import log

T = TypeVar("T")

MAX_UNLABELED = 20_000


def capped_sample(items: Iterable[T], limit: int, seed: int, what: str) -> list[T]:
    """At most `limit` of the items, in their order, holding no more than that in memory. Says if it cut."""
    rng, heap, seen = random.Random(seed), [], 0
    for seen, item in enumerate(items, 1):
        heap.append((rng.random(), seen, item))
        if len(heap) > 2 * limit:
            heap = heapq.nsmallest(limit, heap)
    if seen > limit:
        log.info(f"Took a random {limit:,} of the {seen:,} {what}.")
    return [item for _, _, item in sorted(heapq.nsmallest(limit, heap), key=lambda entry: entry[1])]
