"""Which format a file is in, from its first lines."""

import re
from collections.abc import Iterator
from pathlib import PurePath

from ner_da.data.readers import boson, table
from ner_da.data.readers.files import COLUMN_SUFFIXES, JSON_SUFFIXES, TABLE_SUFFIXES
from ner_da.data.readers.layout import DOCUMENT_START, find_layout
from ner_da.data.readers.reading import Reading

_HEAD_LINES = 200
_HEAD_CHARACTERS = 1_000_000
_JSON = re.compile(r"""\s*+(\{\s*+(["'}]|$)|\[\s*+(\{|"[^"]*+"\s*+(,|\]?\s*+$)|\]?\s*+$))""")
_HEADER = re.compile(r'("?\w*+( \w++)?"?[,;\t])++"?\w*+( \w++)?"?')
_MAYBE_ROW = re.compile(
    rf"(?i:{DOCUMENT_START}|# *annotated|(?=.*(token|word))(?=.*(tag|label|ner))([^ ]++ ?){{1,3}}$)"
    r"|(O|[BIESMLU][-_]\S+)[\t ]\S+\s*$|(\S+[\t ]){0,4}\S*[\t ,;](O|[BIESMLU][-_]\S+)\s*$|\S+\t\S+\s*$"
)


def take_head(pieces: Iterator[str], hurry: bool = False) -> list[str]:
    """The first lines. In a hurry, as when someone types them, only those that the choice of format needs."""
    head: list[str] = []
    filled = characters = 0
    for piece in pieces:
        head.append(piece if head else piece.removeprefix("\ufeff"))
        filled += not piece.isspace()
        characters += len(piece)
        if filled >= (20 if hurry else _HEAD_LINES) or characters > _HEAD_CHARACTERS:
            break
        if hurry and not piece.isspace() and filled < 3 and not _MAYBE_ROW.match(head[-1][:200]):
            break
    return head


def detect(head: list[str], reading: Reading) -> str:
    """One of json, columns, boson, table and text. Where labels are not wanted, text wins any doubt."""
    lines = [line for line in head if line.strip()]
    if not lines:
        return "text"
    suffix = PurePath(reading.name).suffix.lower()
    objects = sum(line.startswith('{"') for line in lines)
    if suffix in JSON_SUFFIXES or _JSON.match(lines[0]) or 2 * objects > len(lines):
        return "json"
    layout = find_layout(head, reading.options)
    fit, rows = (layout.fit, layout.rows) if layout else (0, 0)
    marked = lines[0].startswith((DOCUMENT_START, "# annotated_types")) or suffix in COLUMN_SUFFIXES
    if reading.labeled is False:
        headed = bool(layout and (layout.header or reading.options.tag_names))
        is_columns = (
            fit >= 0.6 if marked or headed or rows >= 50 else fit >= 0.9 and (rows >= 3 or _is_tabbed(lines))
        )
    else:
        is_columns = marked or fit >= 0.5 or (fit >= 0.2 and fit * rows >= 2)
    if is_columns:
        return "columns"
    marked_up = sum(bool(boson.OPENING.search(line)) for line in lines)
    if marked_up * (3 if reading.labeled is False else 20) >= len(lines):
        return "boson"
    is_table = suffix in TABLE_SUFFIXES
    if is_table and table.find_header(head, reading):
        return "table"
    if reading.labeled and layout and (layout.header or _is_tabbed(lines)):
        return "columns"
    # Read as lines, a table whose text column has another name would give texts with ids in them.
    return "table" if is_table and _HEADER.fullmatch(lines[0][:2000].strip()) else "text"


def _is_tabbed(lines: list[str]) -> bool:
    return 2 * sum("\t" in line for line in lines) > len(lines)
