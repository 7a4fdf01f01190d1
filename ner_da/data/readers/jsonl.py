"""Our own rows, `{"text": …, "entities": [{"start", "end", "label"}]}`, and rows that hold only text."""

from ner_da.data.example import Example
from ner_da.data.readers.reading import Reading
from ner_da.data.readers.row import Row, find_key, take_list, take_text, take_words
from ner_da.data.readers.spans import build_example, parse_mention


def matches(row: Row) -> bool:
    entities = row.get("entities")
    if not isinstance(entities, list):
        return False
    if entities:
        return isinstance(entities[0], dict) and "start" in entities[0]
    return "relations" not in row and not any(_holds_spans(row.get(key)) for key in ("label", "spans"))


def _holds_spans(value: object) -> bool:
    return isinstance(value, list) and any(isinstance(item, list | dict) for item in value)


def parse(row: Row, reading: Reading) -> Example:
    text = take_text(row, reading)
    key = find_key(row, ["entities"]) or "entities"
    mentions = None
    if reading.labeled is False:
        row.pop(key, None)
    elif row.get(key) is not None or reading.options.unreviewed == "negative":
        mentions = [parse_mention(item) for item in take_list(row, key)]
    return build_example(text, mentions, reading, "code-points", take_words(row, text))
