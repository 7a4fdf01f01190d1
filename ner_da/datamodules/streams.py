"""Endless, reshuffled streams of examples, in which any step can be found without the ones before."""

import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from ner_da.augment.anchors import Mentions, mentions_by_type, swap_mentions
from ner_da.data.example import Example


def seed_for(*parts: int | str) -> int:
    """A seed that depends only on these parts, in any process."""
    entropy = [zlib.crc32(part.encode()) if isinstance(part, str) else part for part in parts]
    return int(np.random.SeedSequence(entropy).generate_state(1)[0])


@dataclass
class Stream:
    """Examples to train on.

    Attributes:
        batch_size: How many a step takes, over all devices; never more than there are.
        mask_share: The share of their pieces that is hidden from the encoder.
        swap_share: The share of their entities that each step replaces by others of their type in the stream.
        soft_labels: A (words, tags) table of probabilities for each example, by its index.
    """

    examples: Sequence[Example]
    batch_size: int
    mask_share: float = 0.0
    swap_share: float = 0.0
    soft_labels: Mapping[int, np.ndarray] | None = None
    _orders: dict[tuple[int, int], np.ndarray] = field(default_factory=dict, init=False, repr=False)

    def __len__(self) -> int:
        return len(self.examples)

    def indices(self, step: int, seed: int) -> list[int]:
        """Which examples that step takes. Every pass over the stream has an order of its own."""
        size = min(self.batch_size, len(self))
        places = (divmod(place, len(self)) for place in range(step * size, (step + 1) * size))
        return [int(self._order(seed, cycle)[index]) for cycle, index in places]

    def draw(self, step: int, seed: int) -> "Stream":
        drawn = self.take(self.indices(step, seed))
        if self.swap_share:
            rng = np.random.default_rng(seed_for(seed, "swap", step))
            drawn.examples = [swap_mentions(e, self._mentions, rng, self.swap_share) for e in drawn.examples]
        return drawn

    @cached_property
    def _mentions(self) -> Mentions:
        return mentions_by_type(self.examples)

    def take(self, indices: Sequence[int]) -> "Stream":
        tables = self.soft_labels and {place: self.soft_labels[index] for place, index in enumerate(indices)}
        return replace(self, examples=[self.examples[index] for index in indices], soft_labels=tables)

    def _order(self, seed: int, cycle: int) -> np.ndarray:
        if (seed, cycle) not in self._orders:
            self._orders = {(seed, cycle): np.random.default_rng([seed, cycle]).permutation(len(self))}
        return self._orders[seed, cycle]
