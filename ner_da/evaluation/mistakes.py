"""Error analysis: what became of each gold entity, and where each wrong prediction came from."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from ner_da.data.example import Example, Span
from ner_da.evaluation.scores import spans

KINDS = ("boundary", "type", "missed", "spurious")


class Outcome(NamedTuple):
    """A gold entity with the prediction that stands for it. Either may be absent."""

    example: Example
    gold: Span | None
    predicted: Span | None

    @property
    def kind(self) -> str:
        """`correct` or one of KINDS. A wrong type on wrong boundaries is a type error."""
        if self.gold is None or self.predicted is None:
            return "missed" if self.gold else "spurious"
        if self.gold == self.predicted:
            return "correct"
        return "boundary" if self.gold[2] == self.predicted[2] else "type"


def outcomes(gold: Sequence[Example], predicted: Sequence[Example]) -> list[Outcome]:
    """Each gold entity and each prediction is in exactly one outcome."""
    return [outcome for pair in zip(gold, predicted, strict=True) for outcome in _paired(*pair)]


def confusion(found: Iterable[Outcome]) -> Counter[tuple[str | None, str | None]]:
    """Counts by gold type and predicted type, where None is no entity."""
    return Counter((o.gold[2] if o.gold else None, o.predicted[2] if o.predicted else None) for o in found)


def _paired(gold: Example, predicted: Example) -> Iterator[Outcome]:
    """Equal spans pair first, then those of one type, then those that share most characters."""
    truth, guess = spans(gold, predicted)
    ranked = sorted(
        (a != b, a[2] != b[2], max(a[0], b[0]) - min(a[1], b[1]), a, b) for a, b in _overlaps(truth, guess)
    )
    for *_, wanted, got in ranked:
        if wanted in truth and got in guess:
            truth.remove(wanted)
            guess.remove(got)
            yield Outcome(gold, wanted, got)
    yield from (Outcome(gold, span, None) for span in sorted(truth))
    yield from (Outcome(gold, None, span) for span in sorted(guess))


def _overlaps(truth: set[Span], guess: set[Span]) -> Iterator[tuple[Span, Span]]:
    """One sweep along the text, so that a long document takes linear time."""
    unfinished: tuple[list[Span], list[Span]] = ([], [])
    for span, side in sorted([*((span, 0) for span in truth), *((span, 1) for span in guess)]):
        others = unfinished[1 - side]
        others[:] = [other for other in others if other[1] > span[0]]
        yield from ((other, span) if side else (span, other) for other in others)
        unfinished[side].append(span)
