"""PDALN† 4.1.1: sentences that mix the two domains."""

from ner_da.augment.anchors import mentions_by_type, swap_mentions
from ner_da.data.example import Example
from ner_da.stages.base import Stage
from ner_da.stages.state import State


class AnchorAugmenter(Stage):
    """Swaps entities for ones of the same type from the other domain, in both directions.

    Args:
        target_sentences: How many labelled target sentences receive source entities.
        target_copies: New sentences made from each of them.
        source_sentences: How many source sentences receive target entities.
        source_copies: New sentences made from each of them.
        output: The name of the set that it writes.
    """

    def __init__(
        self,
        target_sentences: int = 200,
        target_copies: int = 4,
        source_sentences: int = 1000,
        source_copies: int = 2,
        output: str = "augmented",
    ) -> None:
        self.check_range(0, target_sentences=target_sentences, target_copies=target_copies)
        self.check_range(0, source_sentences=source_sentences, source_copies=source_copies)
        self.amounts = {
            "labeled": (target_sentences, target_copies),
            "source": (source_sentences, source_copies),
        }
        self.output = output

    def sets_used(self) -> tuple[list[str], list[str]]:
        return [], [self.output]

    def skip_reason(self, state: State) -> str | None:
        source, target = (
            {e.label for x in state.examples(name) for e in x.entities} for name in self.amounts
        )
        return None if source & target else "it needs source and target labels with a type in common"

    def run(self, state: State) -> None:
        rng = self.rng(state)
        domains = {name: [example.aligned() for example in state.examples(name)] for name in self.amounts}
        augmented: list[Example] = []
        for name, other in (("labeled", "source"), ("source", "labeled")):
            sentences, copies = self.amounts[name]
            mentions = mentions_by_type(domains[other])
            hosts = [e for e in domains[name] if any(entity.label in mentions for entity in e.entities)]
            for index in rng.permutation(len(hosts))[:sentences]:
                augmented += [swap_mentions(hosts[index], mentions, rng) for _ in range(copies)]
        state.sets[self.output] = augmented
