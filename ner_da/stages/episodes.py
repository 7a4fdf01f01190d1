"""Tasks, and the support and query sets that an episode draws from them."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from ner_da.data.example import Example
from ner_da.datamodules.batching import Batcher
from ner_da.datamodules.streams import Stream
from ner_da.errors import NerDaError, log
from ner_da.nn.meta import TASK, Passes

Episode = tuple[list[Example], list[Example]]
"""A support set and a query set, which share no sentence."""


@dataclass
class Task:
    """One source's sentences.

    Attributes:
        extra: Sentences that may stand in a support set but not in a query set, such as generated ones.
    """

    name: str
    examples: Sequence[Example]
    extra: Sequence[Example] = ()
    by_type: dict[str, list[int]] = field(default_factory=dict, init=False, repr=False)

    def __post_init__(self) -> None:
        self.pool = [*self.examples, *self.extra]
        for place, example in enumerate(self.pool):
            for label in sorted({entity.label for entity in example.entities}):
                self.by_type.setdefault(label, []).append(place)

    def cut(self, count: int) -> list["Task"]:
        """Runs of neighbouring sentences, which tend to share a document or a topic."""
        edges = np.linspace(0, len(self.examples), count + 1).astype(int)
        return [
            Task(f"{self.name}#{n + 1}", self.examples[edges[n] : edges[n + 1]], self.extra[n::count])
            for n in range(count)
        ]


@dataclass(frozen=True)
class PlainEpisodes:
    """Two random batches of `size` sentences."""

    size: int

    def check(self, task: Task) -> None:
        if len(task.examples) < 2:
            raise NerDaError(
                f"The task {task.name} is too small: an episode needs 2 sentences, and it has "
                f"{len(task.examples)}. Add sentences, lower the stage's `cut`, or leave the source out."
            )

    def announce(self, task: Task) -> None:
        if len(task.examples) < 2 * self.size:
            log.warning(
                f"The task {task.name} has {len(task.examples)} sentences, too few for two batches of "
                f"{self.size}, so its episodes are smaller. Add sentences, or lower the stage's batch_size."
            )

    def draw(self, task: Task, rng: np.random.Generator) -> Episode:
        size = min(self.size, len(task.examples) // 2)
        query = rng.choice(len(task.examples), size, replace=False).tolist()
        drawn = rng.choice(len(task.pool), 2 * size, replace=False).tolist()
        support = [place for place in drawn if place not in query][:size]
        return [task.pool[n] for n in support], [task.pool[n] for n in query]


@dataclass(frozen=True)
class ShotEpisodes:
    """`ways` random types, each in at least `shots` support sentences and as many query sentences.

    A sentence counts for every type that it holds, and keeps all its labels.
    """

    ways: int
    shots: int

    def _types(self, task: Task) -> list[str]:
        needed, real = 2 * self.shots, len(task.examples)
        return [
            t for t, places in task.by_type.items() if len(places) >= needed and places[needed - 1] < real
        ]

    def check(self, task: Task) -> None:
        if len(types := self._types(task)) < self.ways:
            raise NerDaError(
                f"The task {task.name} is too small for {self.ways}-way {self.shots}-shot episodes: "
                f"they need {self.ways} types with {2 * self.shots} sentences each, and it has {len(types)}. "
                "Lower the stage's ways or shots, or set ways to null for plain batches."
            )

    def announce(self, task: Task) -> None:
        if rare := sorted(set(task.by_type).difference(self._types(task))):
            log.info(f"In {task.name}, too rare to be one of an episode's ways: {', '.join(rare)}.")

    def draw(self, task: Task, rng: np.random.Generator) -> Episode:
        types = self._types(task)
        chosen = [task.by_type[types[n]] for n in rng.choice(len(types), self.ways, replace=False)]
        support: set[int] = set()
        query: set[int] = set()
        # The rarest type goes first, before the others use up its sentences.
        for places in sorted(chosen, key=len):
            shuffled = rng.permutation(places).tolist()
            for side, limit in ((query, len(task.examples)), (support, len(task.pool))):
                free = [n for n in shuffled if n < limit and n not in support and n not in query]
                side.update(free[: max(0, self.shots - len(side.intersection(places)))])
        return [task.pool[n] for n in sorted(support)], [task.pool[n] for n in sorted(query)]


def pack(batcher: Batcher, examples: Sequence[Example], passes: int = 1, seed: int | None = None) -> Passes:
    """Without a seed, every sentence shows its letter case."""
    batcher = replace(batcher, caseless_share=0.0) if seed is None else batcher
    return batcher.passes({TASK: Stream(examples, len(examples))}, np.random.default_rng(seed), passes)
