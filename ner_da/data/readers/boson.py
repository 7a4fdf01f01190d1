"""Boson's inline markup: one text a line, with entities written as `{{type:text}}`."""

import re
from collections.abc import Iterable, Iterator

from ner_da.data.example import Example, Span
from ner_da.data.readers.files import MAX_NESTING, numbered
from ner_da.data.readers.reading import Malformed, Reading
from ner_da.data.readers.spans import Mention, build_example

OPENING = re.compile(r"\{\{ *([^\W\d][\w.-]{0,60}) *:")
_MARKUP = re.compile(rf"{OPENING.pattern}|\}}\}}")


def read(pieces: Iterable[str], reading: Reading) -> Iterator[Example]:
    for line in numbered(pieces, reading):
        if not line.strip() and reading.labeled is not False:
            continue
        try:
            # The corpus writes a line break inside a paragraph as a backslash and an n.
            text, spans = _strip_markup(line.replace("\\n", "\n"), reading)
            yield build_example(text, [Mention(*span) for span in spans], reading, "code-points")
        except Malformed as fault:
            reading.refuse(fault)


def _strip_markup(line: str, reading: Reading) -> tuple[str, list[Span]]:
    parts: list[str] = []
    opened: list[tuple[int, str]] = []
    spans = []
    position = length = 0
    for match in _MARKUP.finditer(line):
        if not match[1] and not opened:
            reading.note("kept a }} that closes no entity as text")
            continue
        parts.append(line[position : match.start()])
        length += match.start() - position
        position = match.end()
        if match[1]:
            opened.append((length, match[1]))
            if len(opened) > MAX_NESTING:
                raise Malformed(f"the markup nests deeper than the limit of {MAX_NESTING} levels.")
        else:
            start, label = opened.pop()
            spans.append((start, length, label))
    if opened:
        raise Malformed(f"{{{{{opened[-1][1]}: is never closed. End the entity with }}}}.")
    return "".join(parts) + line[position:], spans
