"""From character offsets as a tool wrote them to entities that are sure to be in the right place."""

import re
from bisect import bisect_left
from collections.abc import Sequence
from typing import Any, NamedTuple

from ner_da.data.example import UNLABELED, Entity, Example
from ner_da.data.readers.options import flag
from ner_da.data.readers.reading import Malformed, Reading, shown
from ner_da.data.words import Offsets, split_words

ASTRAL = re.compile("[\U00010000-\U0010ffff]")
"""The characters that UTF-16 counts twice."""


class Mention(NamedTuple):
    """A span as a file gives it, unchecked. `text` is the file's own copy of what the span covers."""

    start: Any
    end: Any
    label: Any
    text: Any = None
    score: Any = None


def parse_mention(item: Any) -> Mention:
    """A span written as `[start, end, type]`, or as an object under any of the usual names."""
    if isinstance(item, list | tuple) and len(item) in (3, 4):
        return Mention(*item)
    if not isinstance(item, dict):
        raise Malformed(f"{shown(item)} is not a span: it needs a start, an end and a label.")
    start, end = item.get("start", item.get("start_offset")), item.get("end", item.get("end_offset"))
    return Mention(start, end, item.get("label", item.get("type")), item.get("text"), item.get("score"))


def build_example(
    text: str,
    mentions: Sequence[Mention] | None,
    reading: Reading,
    counts: str | None = None,
    words: tuple[Offsets, Offsets] | None = None,
) -> Example:
    """The example, unlabelled without `mentions`. `counts` is the offsets' unit, if the format fixes it."""
    starts, ends = words or split_words(text)
    if mentions is None or reading.labeled is False:
        return Example(text, starts, ends, annotated=UNLABELED)
    mentions = [_typed(mention) for mention in mentions]
    entities: dict[tuple[int, int, str], Entity] = {}
    for mention in _in_code_points(text, mentions, reading, counts, (starts, ends)):
        covered = text[mention.start : mention.end]
        kept = covered.strip()
        start = mention.start + len(covered) - len(covered.lstrip())
        entity = Entity(start, start + len(kept), mention.label, kept, mention.score)
        if not kept:
            reading.note("left out spans that cover no text")
        elif entities.setdefault(entity[:3], entity) is not entity:
            reading.note("merged spans that were given twice")
        elif kept != covered:
            reading.note("trimmed the spaces at the edges of spans")
    return Example(text, starts, ends, tuple(entities[key] for key in sorted(entities)))


def _typed(mention: Mention) -> Mention:
    start, end, label, text, score = mention
    if not isinstance(label, str) or not label.strip():
        raise Malformed(f"the span {shown([start, end])} has the label {shown(label)}, not a type's name.")
    text = text if isinstance(text, str) else None
    score = score if type(score) in (int, float) else None
    return Mention(_offset(start), _offset(end), " ".join(label.split()), text, score)


def _offset(value: Any) -> int:
    if not (match := re.fullmatch(r"(\d{1,12})(\.0)?", str(value))):
        raise Malformed(f"a span has the offset {shown(value)}, not a whole number from 0.")
    return int(match[1])


def _in_code_points(
    text: str, mentions: list[Mention], reading: Reading, counts: str | None, words: tuple[Offsets, Offsets]
) -> list[Mention]:
    """The spans under the one reading of their offsets that the row bears out."""
    counts = reading.options.offsets or counts
    converted = mentions if counts == "code-points" else _from_utf16(text, mentions)
    candidates = [converted] if counts or converted == mentions else [mentions, converted]
    faults = [_fault(text, candidate) for candidate in candidates]
    possible = [candidate for candidate, fault in zip(candidates, faults, strict=True) if not fault]
    if not possible:
        hint = f" If an emoji shifted it, set {flag('offsets')}." if ASTRAL.search(text) else ""
        raise Malformed(f"{faults[0]}{hint}")
    if possible[0] is mentions and all(mention.text for mention in mentions):
        return mentions
    if len(possible) == 2:
        starts, ends = map(set, words)
        possible = [spans for spans in possible if all(m.start in starts and m.end in ends for m in spans)]
        if len(possible) != 1:
            one, other = next(pair for pair in zip(*candidates, strict=True) if pair[0] != pair[1])
            raise Malformed(
                f"the span {one.start}-{one.end} is {shown(text[one.start : one.end])} in code points but "
                f"{shown(text[other.start : other.end])} in UTF-16 units, which doccano's editor counts. "
                f"Say which with --offsets code-points or {flag('offsets', 'utf-16')}."
            )
    if len(candidates) == 2:
        unit = "code points" if possible[0] is mentions else "UTF-16 units"
        reading.note(f"read the offsets of rows with emoji or rare characters as {unit}, since only they fit")
    return possible[0]


def _from_utf16(text: str, mentions: list[Mention]) -> list[Mention]:
    doubled = [match.start() + before for before, match in enumerate(ASTRAL.finditer(text))]

    def convert(offset: int) -> int:
        before = bisect_left(doubled, offset)
        return -1 if before and doubled[before - 1] == offset - 1 else offset - before

    return [m._replace(start=convert(m.start), end=convert(m.end)) for m in mentions] if doubled else mentions


def _fault(text: str, mentions: list[Mention]) -> str | None:
    for start, end, label, copy, _ in mentions:
        if min(start, end) < 0:
            return f"a {label} span starts or ends in the middle of a character."
        if not start <= end <= len(text):
            return f"the {label} span {start}-{end} does not fit a text of {len(text)} characters."
        if copy is not None and _bare(copy) != _bare(text[start:end]):
            covered = shown(text[start:end])
            return f"the span {start}-{end} (end exclusive) covers {covered}, not its text {shown(copy)}."
    return None


def _bare(text: str) -> str:
    # Label Studio's copy of a span writes a line break as a backslash and an n.
    return "".join(text.replace("\\n", "").split())
