"""A .csv or .tsv file with a header and one whole text a row; the other columns are carried along."""

import csv
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from typing import Any

from ner_da.data.example import Example
from ner_da.data.readers.files import MAX_LINE, numbered
from ner_da.data.readers.json_values import parse_json
from ner_da.data.readers.options import flag
from ner_da.data.readers.reading import Malformed, Reading, shown
from ner_da.data.readers.row import TEXT_KEYS
from ner_da.data.readers.rows import read_rows
from ner_da.errors import NerDaError

_TITLE_LINES = 10


def find_header(head: list[str], reading: Reading) -> tuple[int, str] | None:
    """The number of lines above a header that names a text column, and the separator."""
    options = reading.options
    wanted = {options.text_key.lower()} if options.text_key else set(TEXT_KEYS)
    for above, line in enumerate(head[:_TITLE_LINES]):
        for separator in sorted(",\t;", key=line.count, reverse=True):
            if wanted & {cell.strip(' "\n').lower() for cell in line.split(separator)}:
                return above, separator
    return None


def read(pieces: Iterable[str], reading: Reading) -> Iterator[Example]:
    lines = (f"{line}\n" for line in numbered(pieces, reading))
    head = list(islice(lines, _TITLE_LINES))
    if not (found := find_header(head, reading)):
        raise NerDaError(
            f"{reading.name} starts with {shown(''.join(head[:1]).strip())}, and has no column "
            f"{reading.options.text_key or 'text'!r}. Name the one that holds the text with "
            f"{flag('text_key')}, or read whole lines with --format text."
        )
    above, separator = found
    return read_rows(_rows(chain(head, lines), above, separator, reading), reading)


def _rows(lines: Iterator[str], above: int, separator: str, reading: Reading) -> Iterator[dict[str, Any]]:
    csv.field_size_limit(MAX_LINE)
    # Between tabs, a text that opens with a quotation is commoner than a quoted cell that is broken.
    table = csv.reader(islice(lines, above, None), delimiter=separator, strict=separator != "\t")
    try:
        header = [name.strip() for name in next(table)]
        for cells in table:
            reading.number = above + table.line_num
            if any(cells[len(header) :]):
                reading.refuse(f"the row has more cells than the header's {len(header)}. Quote its text.")
            elif any(cells):
                named = zip(header, chain(cells, [""] * len(header)), strict=False)
                yield {name: _value(name, cell, reading) for name, cell in named if name}
    except csv.Error as error:
        reading.number = above + table.line_num
        reading.refuse(f"the quotes are broken ({error}). Double any quote inside a quoted cell.")


def _value(name: str, cell: str, reading: Reading) -> Any:
    """The cell, or the list that it holds as JSON, as the spans in Label Studio's CSV export are held."""
    if name.lower() in TEXT_KEYS or not cell.startswith("["):
        return cell
    try:
        return parse_json(cell, reading)
    except Malformed:
        return cell
