"""Plain text: one text a line, a paragraph or a file."""

from collections.abc import Iterable, Iterator
from itertools import groupby

from ner_da.data.example import Example
from ner_da.data.readers.files import numbered
from ner_da.data.readers.reading import Reading


def read(pieces: Iterable[str], reading: Reading) -> Iterator[Example]:
    texts: Iterable[str] = numbered(pieces, reading)
    if reading.options.unit == "file":
        texts = ["\n".join(texts)]
    elif reading.options.unit == "paragraph":
        texts = ("\n".join(lines) for filled, lines in groupby(texts, _is_filled) if filled)
    elif reading.labeled is not False:
        # Blank lines count only where an output is to match its input line for line.
        texts = filter(_is_filled, texts)
    return map(Example.from_text, texts)


def _is_filled(line: str) -> bool:
    return bool(line.strip())
