"""Examples as JSON Lines, columns, doccano rows or Label Studio pre-annotations, written as they come."""

import json
import re
from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator
from typing import Any, TextIO

from ner_da.data.example import Entity, Example
from ner_da.data.readers.layout import SPREADSHEET_QUOTED
from ner_da.data.readers.spans import ASTRAL
from ner_da.data.tags import spans_to_tags
from ner_da.data.words import split_words
from ner_da.errors import NerDaError, choices, log

_encode = json.JSONEncoder(ensure_ascii=False, default=str).encode
_LINE_BREAKS = re.compile("[\x85\u2028\u2029]")
_COLUMN_BREAKS = re.compile("[\t\n\r]")


def write(examples: Iterable[Example], file: TextIO, format: str = "jsonl") -> None:
    """Write the examples in one of `FORMATS`."""
    if format not in _WRITERS:
        raise NerDaError(f"Unknown output format {format!r}. {choices(format, FORMATS)}")
    for text in _WRITERS[format](examples):
        file.write(text)


def with_tokens(example: Example) -> Example:
    """The example with its words among its fields, if splitting its text would give other words."""
    if (example.starts, example.ends) == split_words(example.text):
        return example
    meta = {**example.meta, "tokens": example.words}
    return Example(example.text, example.starts, example.ends, example.entities, example.annotated, meta)


def _json(value: Any) -> str:
    text = _encode(value)
    # JSON allows these raw, but many programs would end the line at them.
    return text if text.isascii() else _LINE_BREAKS.sub(lambda match: f"\\u{ord(match[0]):04x}", text)


def _row(example: Example, **fields: Any) -> dict[str, Any]:
    """The text, the format's own fields and then the example's, with its id first."""
    row = {"id": example.meta["id"]} if "id" in example.meta else {}
    row.update(text=example.text, **fields)
    if example.annotated:
        row["annotated_types"] = sorted(example.annotated)
    for key, value in example.meta.items():
        row.setdefault(key, value)
    return row


def _entity(entity: Entity) -> dict[str, Any]:
    start, end, label, text, score = entity
    fields = {"start": start, "end": end, "label": label, "text": text}
    return fields if score is None else {**fields, "score": score}


def _jsonl(examples: Iterable[Example]) -> Iterator[str]:
    for example in examples:
        row = _row(example, entities=[_entity(entity) for entity in example.entities])
        if not example.is_labeled and not example.entities:
            row["annotated_types"] = []
        yield f"{_json(row)}\n"


def _doccano(examples: Iterable[Example]) -> Iterator[str]:
    for example in examples:
        # The editor counts UTF-16 units. doccano keeps unknown fields, so the mark comes back in its export.
        doubled = [match.start() for match in ASTRAL.finditer(example.text)]
        label = [
            [start + bisect_left(doubled, start), end + bisect_left(doubled, end), name]
            for start, end, name, *_ in example.entities
        ]
        row = _row(example, label=label) if example.is_labeled or label else _row(example)
        yield _json(row | {"offsets": "utf-16"} if doubled and label else row) + "\n"


def _region(number: int, entity: Entity) -> dict[str, Any]:
    value = {"start": entity.start, "end": entity.end, "text": entity.text, "labels": [entity.label]}
    region = {"id": f"e{number}", "from_name": "label", "to_name": "text", "type": "labels", "value": value}
    return region if entity.score is None else {**region, "score": entity.score}


def _label_studio(examples: Iterable[Example]) -> Iterator[str]:
    yield "["
    for count, example in enumerate(examples):
        task: dict[str, Any] = {"data": _row(example)}
        if example.is_labeled or example.entities:
            regions = [_region(number, entity) for number, entity in enumerate(example.entities)]
            task["predictions"] = [{"model_version": "ner-da", "result": regions}]
        yield f"{',' if count else ''}\n{_json(task)}"
    yield "\n]\n"


def _columns(examples: Iterable[Example]) -> Iterator[str]:
    declared = None
    lost = 0
    for example in examples:
        aligned = example.aligned()
        lost += len(example.entities) - len(aligned.entities)
        if not aligned.starts:
            continue
        annotated = example.annotated if example.is_labeled or not example.entities else None
        if annotated != declared:
            declared = annotated
            names = ["*"] if declared is None else sorted(declared)
            listed = ", ".join(f'"{name}"' if re.search(r"[\s,;]", name) else name for name in names)
            yield f"# annotated_types = {listed}".rstrip() + "\n"
        tags = spans_to_tags(aligned.word_spans(), len(aligned.starts))
        yield "".join(f"{_cell(word)}\t{tag}\n" for word, tag in zip(aligned.words, tags, strict=True)) + "\n"
    if lost:
        log.warning(f"Columns cannot hold overlaps: left out {lost:,} entities that overlap a longer one.")


def _cell(word: str) -> str:
    word = _COLUMN_BREAKS.sub(" ", word)
    return '"' + word.replace('"', '""') + '"' if SPREADSHEET_QUOTED.search(word) else word


_WRITERS: dict[str, Callable[[Iterable[Example]], Iterator[str]]] = {
    "jsonl": _jsonl,
    "columns": _columns,
    "doccano": _doccano,
    "label-studio": _label_studio,
}
FORMATS = tuple(_WRITERS)
