"""doccano's rows: `label: [[start, end, type]]`, or `entities` with `start_offset` and `end_offset`."""

from dataclasses import dataclass

from ner_da.data.example import Example
from ner_da.data.readers.options import flag
from ner_da.data.readers.reading import Reading
from ner_da.data.readers.row import Row, take_list, take_text
from ner_da.data.readers.spans import build_example, parse_mention

_KEYS = ("entities", "label", "labels")


def _span_keys(row: Row) -> list[str]:
    lists = [key for key in _KEYS if isinstance(row.get(key), list)]
    return [key for key in lists if all(isinstance(item, list | tuple | dict) for item in row[key][:1])]


def matches(row: Row) -> bool:
    return bool(_span_keys(row))


def parse(row: Row, reading: Reading) -> Example:
    text = take_text(row, reading, "data" if "data" in row else None)
    keys = _span_keys(row) or _KEYS
    mentions = [parse_mention(item) for key in keys for item in take_list(row, key)]
    counts = row.pop("offsets") if row.get("offsets") == "utf-16" else None
    is_labeled = mentions or reading.options.unreviewed != "unlabeled"
    return build_example(text, mentions if is_labeled else None, reading, counts)


@dataclass
class EmptyRows:
    """Watches for unreviewed rows, which doccano exports just as it does rows without entities."""

    rows: int = 0
    empty: int = 0
    tail: int = 0

    def add(self, example: Example) -> None:
        self.rows += 1
        self.empty += not example.entities
        self.tail = 0 if example.entities else self.tail + 1

    def question(self) -> str | None:
        """What to ask, if such rows are the majority or end the file in a run too long for chance."""
        rate = (self.empty - self.tail + 1) / (self.rows - self.tail + 2)
        if self.tail >= 5 and rate**self.tail < 0.001:
            finding = f"the last {self.tail:,} of {self.rows:,} rows"
        elif self.empty >= 5 and 2 * self.empty > self.rows:
            finding = f"{self.empty:,} of {self.rows:,} rows"
        else:
            return None
        return (
            f"{finding} have no entities, and doccano exports unreviewed rows that way too. Pass "
            f"--unreviewed negative if they were reviewed, or else {flag('unreviewed', 'unlabeled')}."
        )
