"""Rows from JSON, a table or Python, each read by the format whose fields it has."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from ner_da.data.example import Example
from ner_da.data.readers import cluener, doccano, huggingface, jsonl, label_studio, prodigy
from ner_da.data.readers.reading import Malformed, Reading, shown
from ner_da.data.readers.row import take_list
from ner_da.errors import NerDaError

ROW_FORMATS = {
    "jsonl": jsonl,
    "label-studio": label_studio,
    "huggingface": huggingface,
    "prodigy": prodigy,
    "cluener": cluener,
    "doccano": doccano,
}
"""Modules with `matches(row)` and `parse(row, reading)`. The first that matches reads the row."""


def read_rows(rows: Iterable[Any], reading: Reading) -> Iterator[Example]:
    empty_rows = doccano.EmptyRows()
    name = "jsonl"
    for item in rows:
        if isinstance(item, Example):
            yield item
            continue
        try:
            row = _as_row(item, reading)
            name = _format_of(row, name, reading)
            example = _parse(row, name, reading)
        except Malformed as fault:
            reading.refuse(fault)
            continue
        if example is not None:
            if name == "doccano":
                empty_rows.add(example)
            yield example
    if (
        reading.labeled is not False
        and not reading.options.unreviewed
        and (question := empty_rows.question())
    ):
        raise NerDaError(f"{reading.name}: {question}")


def _as_row(item: Any, reading: Reading) -> dict[str, Any]:
    if isinstance(item, str):
        return {reading.options.text_key or "text": item}
    if not isinstance(item, Mapping):
        raise Malformed(f"{shown(item)} is neither a text nor an object that holds one.")
    return dict(item)


def _format_of(row: dict[str, Any], previous: str, reading: Reading) -> str:
    if reading.options.format in ROW_FORMATS:
        return reading.options.format
    if previous == "doccano" and row.get("entities") == []:
        return previous
    return next((name for name, module in ROW_FORMATS.items() if module.matches(row)), "jsonl")


def _parse(row: dict[str, Any], name: str, reading: Reading) -> Example | None:
    example: Example | None = ROW_FORMATS[name].parse(row, reading)
    reading.report.formats.add(name)
    if example is not None:
        if row.get("annotated_types") is not None:
            declared = take_list(row, "annotated_types")
            if not all(isinstance(label, str) and label for label in declared):
                raise Malformed(f"annotated_types holds {shown(declared)}, not names of types.")
            if example.is_labeled and (declared or not example.entities):
                example.annotated = frozenset(declared)
        example.meta = row
    return example
