"""JSON values one at a time, from JSON Lines or from an array of any size."""

import json
import math
import re
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import Any

from ner_da.data.readers.files import MAX_LINE, MAX_NESTING, numbered
from ner_da.data.readers.options import flag
from ner_da.data.readers.reading import Malformed, Reading
from ner_da.errors import NerDaError

SURROGATE = re.compile("[\ud800-\udfff]")

_TOO_DEEP = f"the JSON nests deeper than the limit of {MAX_NESTING} levels."
_ESCAPED_SURROGATE = re.compile(r"\\u[dD][89a-fA-F]")
_BETWEEN_ITEMS = re.compile(r"[\s,\[\]\ufeff]*")
# NaN and Infinity are not JSON, and would spoil the output that carries them.
_DECODER = json.JSONDecoder(
    strict=False,
    parse_constant=lambda _: None,
    parse_float=lambda text: number if math.isfinite(number := float(text)) else None,
)


def parse_values(pieces: Iterable[str], reading: Reading) -> Iterator[Any]:
    pieces = iter(pieces)
    head = []
    for piece in pieces:
        head.append(piece)
        if piece.strip():
            break
    first = "".join(head).strip()
    whole = first.startswith("[") or first == "{"
    return (_items if whole else _lines)(chain(head, pieces), reading)


def parse_json(text: str, reading: Reading) -> Any:
    try:
        return _checked(_DECODER.decode(text), text, reading)
    except RecursionError:
        raise Malformed(_TOO_DEEP) from None
    except ValueError as error:
        raise Malformed(_invalid(error)) from None


def _invalid(error: ValueError) -> str:
    cause = "a number is too long"
    if isinstance(error, json.JSONDecodeError):
        cause = f"{error.msg.removesuffix(' at')} at {error.doc[error.pos : error.pos + 20]!r}"
    return (
        f"not valid JSON ({cause}). Correct it or, if the file is plain text, pass {flag('format', 'text')}."
    )


def _checked(value: Any, source: str, reading: Reading) -> Any:
    if source.count("[") + source.count("{") > MAX_NESTING and _nests_too_deep(value):
        raise Malformed(_TOO_DEEP)
    if _ESCAPED_SURROGATE.search(source):
        mended, count = SURROGATE.subn("\ufffd", json.dumps(value, ensure_ascii=False))
        if count:
            reading.note("replaced halves of characters (lone surrogates) with U+FFFD", count)
            return json.loads(mended)
    return value


def _nests_too_deep(value: Any) -> bool:
    level = [value]
    for _ in range(MAX_NESTING + 1):
        level = [item for item in level if isinstance(item, dict | list)]
        if not level:
            return False
        level = [child for item in level for child in (item.values() if isinstance(item, dict) else item)]
    return True


def _lines(pieces: Iterable[str], reading: Reading) -> Iterator[Any]:
    for line in numbered(pieces, reading):
        if line := line.strip(" \t\ufeff\x1a").removesuffix(","):
            try:
                yield parse_json(line, reading)
            except Malformed as fault:
                reading.refuse(fault)


def _items(pieces: Iterator[str], reading: Reading) -> Iterator[Any]:
    """The items of an array, or objects that spread over several lines. A fault ends the reading."""
    reading.counting, reading.number = "item", 1
    buffer, position, depth = "", 0, 0
    while True:
        gap = _BETWEEN_ITEMS.match(buffer, position)
        assert gap
        position, depth = gap.end(), depth + gap[0].count("[") - gap[0].count("]")
        try:
            if depth > 1:
                raise Malformed(_TOO_DEEP if depth > MAX_NESTING else "an item is a list, not an object.")
            value, end = _DECODER.raw_decode(buffer, position)
            if end - position > MAX_LINE:
                raise Malformed(f"the item is past the limit of {MAX_LINE:,} characters. Split its text.")
            value = _checked(value, buffer[position:end], reading)
        except (RecursionError, Malformed) as fault:
            raise NerDaError(
                f"{reading.place}: {fault if isinstance(fault, Malformed) else _TOO_DEEP}"
            ) from None
        except ValueError as error:
            # The item may only be cut short. Doubling what is held keeps the retries linear.
            held = len(buffer) - position
            if held > MAX_LINE:
                limit = f"the item does not end within the limit of {MAX_LINE:,} characters"
                raise NerDaError(f"{reading.place}: {limit}, or is {_invalid(error)}") from None
            if more := _take(pieces, max(held, 1 << 16)):
                buffer, position = buffer[position:] + more, 0
                continue
            if held or depth:
                reading.refuse(_invalid(error) if held else "the file ends before its array does.")
            return
        yield value
        position = end
        reading.number += 1


def _take(pieces: Iterator[str], characters: int) -> str:
    taken = []
    for piece in pieces:
        taken.append(piece)
        characters -= len(piece)
        if characters <= 0:
            break
    return "".join(taken)
