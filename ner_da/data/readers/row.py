"""What the readers of JSON rows share. Each takes its own fields out of the row; the rest is meta."""

from collections.abc import Sequence
from typing import Any

from ner_da.data.readers.json_values import SURROGATE
from ner_da.data.readers.options import flag
from ner_da.data.readers.reading import Malformed, Reading, shown
from ner_da.data.words import Offsets

Row = dict[str, Any]

TEXT_KEYS = ("text", "sentence", "content", "body", "文本")


def find_key(row: Row, names: Sequence[str]) -> str | None:
    """The first of the names that the row has, in the row's own letter case."""
    if names[0] in row:
        return names[0]
    keys = {str(key).lower(): key for key in row}
    return next((keys[name.lower()] for name in names if name.lower() in keys), None)


def take_text(row: Row, reading: Reading, fallback: str | None = None) -> str:
    wanted = reading.options.text_key
    key = find_key(row, [wanted] if wanted else TEXT_KEYS) or (None if wanted else fallback)
    if key is None:
        raise Malformed(
            f"the row has no field {wanted or 'text'!r}, only {shown(list(row), 120)}. "
            f"Name the one that holds the text with {flag('text_key')}."
        )
    text = row.pop(key)
    if text is None:
        reading.note("read a null text as an empty one")
    elif not isinstance(text, str):
        raise Malformed(f"the field {key!r} holds {shown(text)}, not text.")
    return well_formed(text or "")


def well_formed(text: str) -> str:
    """The text without lone surrogates, which no tokenizer or file takes. Offsets stay the same."""
    return text if text.isascii() else SURROGATE.sub("\ufffd", text)


def take_list(row: Row, key: str) -> list[Any]:
    value = row.pop(key, None)
    if value is not None and not isinstance(value, list | tuple):
        raise Malformed(f"the field {key!r} holds {shown(value)}, not a list.")
    return list(value or ())


def locate_words(text: str, tokens: Any) -> tuple[Offsets, Offsets] | None:
    """Where the row's own tokens stand in its text, or None if they are not that text."""
    if not isinstance(tokens, list) or not tokens:
        return None
    starts, ends, position = [], [], 0
    for token in tokens:
        word = token.get("text") if isinstance(token, dict) else token
        if not word or not isinstance(word, str):
            return None
        start = text.find(word, position)
        if start < 0 or text[position:start].strip():
            return None
        position = start + len(word)
        # Prodigy makes tokens of line breaks and of runs of spaces.
        if isinstance(token, str) or word.strip():
            starts.append(start)
            ends.append(position)
    return None if text[position:].strip() else (tuple(starts), tuple(ends))


def take_words(row: Row, text: str) -> tuple[Offsets, Offsets] | None:
    if words := locate_words(text, row.get("tokens")):
        del row["tokens"]
    return words
