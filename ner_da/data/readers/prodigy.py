"""Prodigy's rows: `spans` in characters, its own `tokens`, and an `answer`."""

from ner_da.data.example import Example
from ner_da.data.readers.reading import Reading
from ner_da.data.readers.row import Row, take_list, take_text, take_words
from ner_da.data.readers.spans import build_example, parse_mention


def matches(row: Row) -> bool:
    return isinstance(row.get("spans"), list) or row.get("answer") in ("accept", "reject", "ignore")


def parse(row: Row, reading: Reading) -> Example | None:
    text = take_text(row, reading)
    spans = take_list(row, "spans")
    if reading.labeled is False:
        spans = []
    elif row.pop("answer", "accept") != "accept":
        reading.note("left out rows whose answer is not accept")
        return None
    accepted = [s for s in spans if not isinstance(s, dict) or s.get("answer", "accept") == "accept"]
    if len(accepted) < len(spans):
        reading.note("left out spans whose answer is not accept", len(spans) - len(accepted))
    return build_example(
        text, list(map(parse_mention, accepted)), reading, "code-points", take_words(row, text)
    )
