"""What every reader works with: one file's name and options, and a place for what it finds wrong."""

from collections import Counter
from dataclasses import dataclass, field

from ner_da.data.readers.options import ReadOptions, flag
from ner_da.data.tags import Tag, TagDecoder, parse_tag
from ner_da.errors import NerDaError


class Malformed(NerDaError):
    """A fault in one line or row. Whoever catches it knows the place."""


@dataclass
class Report:
    """What reading found. With `keep_going`, malformed lines are listed here rather than raised."""

    keep_going: bool = False
    formats: set[str] = field(default_factory=set)
    malformed: list[str] = field(default_factory=list)
    _counts: Counter[str] = field(default_factory=Counter)
    _first: dict[str, str] = field(default_factory=dict)

    def note(self, what: str, place: str, count: int = 1) -> None:
        self._counts[what] += count
        self._first.setdefault(what, place)

    @property
    def notes(self) -> list[str]:
        """One line for each kind of thing that was changed or left out."""
        return [f"{self._first[what]}: {what} ({count:,} in all)." for what, count in self._counts.items()]


@dataclass
class Reading:
    """One file, or one list of rows, while it is read.

    Attributes:
        labeled: True if labels are required, False if they are ignored, None to take what there is.
        number: The line or item that the reader has reached.
    """

    name: str
    options: ReadOptions
    labeled: bool | None = None
    report: Report = field(default_factory=Report)
    counting: str = "line"
    number: int = 0
    decoder: TagDecoder = field(default_factory=TagDecoder)

    @property
    def place(self) -> str:
        return f"{self.name}, {self.counting} {self.number}"

    def note(self, what: str, count: int = 1) -> None:
        self.report.note(what, self.place, count)

    def refuse(self, cause: object) -> None:
        """Stop at the current line, or list it if the report keeps going."""
        if not self.report.keep_going:
            raise NerDaError(f"{self.place}: {cause}") from None
        self.report.malformed.append(f"{self.place}: {cause}")

    def tag(self, value: object) -> Tag:
        """The tag that a cell or a JSON value holds, by name or by number."""
        text, names = str(value).strip(), self.options.tag_names
        if is_number(text):
            if not names:
                raise Malformed(
                    f"the tag {text} is a number. If it is not a mistyped O, name the tags in order from 0 "
                    f"with {flag('tag_names')}."
                )
            if not 0 <= int(text) < len(names):
                raise Malformed(f"the tag {text} is not among the {len(names)} of {flag('tag_names')}.")
            text = names[int(text)]
        if not isinstance(value, str | int) or (tag := parse_tag(text)) is None:
            raise Malformed(f"{shown(text)} is not a tag such as O or B-PER.")
        return tag

    def finish(self) -> None:
        for fault, places in self.decoder.repairs().items():
            self.number = places[0]
            self.note(f"repaired the tags of {fault}", len(places))


def is_number(text: str) -> bool:
    return len(text) < 10 and text.removeprefix("-").isdecimal()


def shown(value: object, limit: int = 60) -> str:
    """A value from a file, short and with its invisible characters escaped."""
    text = repr(value[: limit + 1] if isinstance(value, str) else value)
    return text if len(text) <= limit else f"{text[:limit]}…"
