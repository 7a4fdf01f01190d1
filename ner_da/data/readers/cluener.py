"""CLUENER's rows: `label: {type: {mention: [[start, end]]}}`, where the end is inclusive."""

from collections.abc import Iterator
from typing import Any

from ner_da.data.example import Example
from ner_da.data.readers.reading import Malformed, Reading, shown
from ner_da.data.readers.row import Row, take_text
from ner_da.data.readers.spans import Mention, build_example


def matches(row: Row) -> bool:
    label = row.get("label")
    return isinstance(label, dict) and all(isinstance(value, dict) for value in label.values())


def parse(row: Row, reading: Reading) -> Example:
    text, label = take_text(row, reading), row.pop("label", None)
    try:
        mentions = None if label is None else list(_mentions(label))
    except (AttributeError, TypeError, ValueError):
        raise Malformed(f"the label {shown(label)} is not {{type: {{text: [[start, end]]}}}}.") from None
    return build_example(text, mentions, reading, "code-points")


def _mentions(label: Any) -> Iterator[Mention]:
    for name, places in label.items():
        for text, offsets in places.items():
            yield from (Mention(start, last + 1, name, text) for start, last in offsets)
