"""What is odd about a set of examples: things that read well but train or score badly."""

import difflib
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import combinations

from ner_da.data.example import Entity, Example, fold
from ner_da.data.readers.reading import shown
from ner_da.data.types import canonical_type, fold_type

RARE = 5
"""A type with fewer entities than this is rare."""

_LISTED = 10
# Comparing every pair of names takes quadratic time, and so many types are a problem of their own.
_MAX_COMPARED_TYPES = 200


def count_entities(examples: Iterable[Example]) -> dict[str, int]:
    """The number of entities of each type, sorted by type."""
    return dict(sorted(Counter(entity.label for example in examples for entity in example.entities).items()))


def find_problems(name: str, examples: Sequence[Example]) -> list[str]:
    """One line for each kind of problem, with its count and its first case."""
    problems = [*_span_problems(examples), *_type_problems(count_entities(examples)), *_conflicts(examples)]
    return [f"{name}: {problem}" for problem in problems]


def find_overlaps(sets: Mapping[str, Sequence[Example]]) -> list[tuple[str, str, int]]:
    """Each pair of sets with the number of the second's sentences that the first has too, after folding."""
    if len(sets) < 2:
        return []
    texts = {name: Counter(fold(example.text) for example in examples) for name, examples in sets.items()}
    shared = [
        (first, second, sum(count for text, count in texts[second].items() if text and text in texts[first]))
        for first, second in combinations(texts, 2)
    ]
    return [overlap for overlap in shared if overlap[2]]


def _span_problems(examples: Sequence[Example]) -> Iterator[str]:
    counts: Counter[str] = Counter()
    first: dict[str, str] = {}
    for number, example in enumerate(examples, 1):
        for problem, entity in _odd_spans(example):
            counts[problem] += 1
            if problem not in first:
                first[problem] = f"{shown(entity.text)} in sentence {number}"
    for problem, count in counts.items():
        yield f"{problem} ({count:,} in all, first {first[problem]})."


def _odd_spans(example: Example) -> Iterator[tuple[str, Entity]]:
    reach = 0
    for entity in sorted(example.entities, key=lambda entity: (entity.start, -entity.end)):
        if entity.end <= reach:
            yield "nested spans, of which training keeps the outer", entity
        elif entity.start < reach:
            yield "overlapping spans, of which training keeps the longer", entity
        reach = max(reach, entity.end)
    for entity, (first, last, _) in zip(example.entities, example.word_spans(), strict=True):
        if first >= last or (example.starts[first], example.ends[last - 1]) != (entity.start, entity.end):
            yield "misaligned spans, whose words training splits and which scoring counts as misses", entity


def _type_problems(counts: dict[str, int]) -> Iterator[str]:
    if alike := [" and ".join(f"{name} ({counts[name]:,})" for name in names) for names in _alike(counts)]:
        yield f"near-duplicate type names, which count as different types: {_listed(alike, '; ')}."
    if rare := [f"{name} ({count})" for name, count in counts.items() if count < RARE]:
        yield f"rare types, with fewer than {RARE} entities to learn or score: {_listed(rare, ', ')}."


def _alike(counts: dict[str, int]) -> Iterator[list[str]]:
    groups = defaultdict(list)
    for name in counts:
        groups[canonical_type(name)].append(name)
    yield from (names for names in groups.values() if len(names) > 1)
    for one, other in combinations(list(counts)[:_MAX_COMPARED_TYPES], 2):
        if canonical_type(one) != canonical_type(other) and _is_misspelling(fold_type(one), fold_type(other)):
            yield [one, other]


def _is_misspelling(one: str, other: str) -> bool:
    if not (one.isalpha() and other.isalpha()) or abs(len(one) - len(other)) > 1:
        return False
    swapped = len(one) > 2 and sorted(one) == sorted(other) and sum(map(str.__ne__, one, other)) == 2
    return swapped or difflib.SequenceMatcher(None, one[:50], other[:50]).ratio() > 0.84


def _conflicts(examples: Sequence[Example]) -> Iterator[str]:
    seen: dict[tuple[str, frozenset[str] | None], tuple[int, Example]] = {}
    pairs = []
    for number, example in enumerate(examples, 1):
        earlier, twin = seen.setdefault((example.text, example.annotated), (number, example))
        if twin is not example and [e[:3] for e in twin.entities] != [e[:3] for e in example.entities]:
            pairs.append(f"sentences {earlier} and {number}")
    if pairs:
        yield f"sentences repeated with different labels ({len(pairs):,} in all, first {pairs[0]})."


def _listed(items: list[str], separator: str) -> str:
    more = f" and {len(items) - _LISTED:,} more" if len(items) > _LISTED else ""
    return separator.join(items[:_LISTED]) + more
