"""Column files: one token a line with its tag, as in CoNLL or in a spreadsheet."""

import re
from collections.abc import Iterable, Iterator
from itertools import chain, islice

from ner_da.data.example import Example
from ner_da.data.readers.detect import take_head
from ner_da.data.readers.files import numbered
from ner_da.data.readers.layout import DOCUMENT_START, Layout, check_choices, find_layout, split_row
from ner_da.data.readers.options import flag
from ner_da.data.readers.reading import Malformed, Reading, shown
from ner_da.data.tags import OUTSIDE, Tag
from ner_da.errors import NerDaError

_DECLARATION = re.compile(r'"?# *annotated[_ -]types *[=:](.*)', re.IGNORECASE)
_DECLARED_NAME = re.compile(r'"([^"]+)"|([^\s,;"]+)')
_METADATA = re.compile(r"# \w+ = ")
_TWO_COLUMNS = Layout(" ", 2, 0, 1, (), [], 0, 0, 0, None, None, False)


def read(pieces: Iterable[str], reading: Reading) -> Iterator[Example]:
    pieces = iter(pieces)
    head = take_head(pieces)
    layout = find_layout(head, reading.options) or _TWO_COLUMNS
    try:
        check_choices(layout, reading.options)
    except Malformed as fault:
        raise NerDaError(f"{reading.name}: {fault}") from None
    if layout.rival is not None and reading.labeled is not False:
        choice = f"took the tags from column {layout.tag + 1}, though column {layout.rival + 1} has tags too"
        reading.report.note(f"{choice}; {flag('tag_column')} chooses", reading.name)
    return _Sentences(layout, reading).read(numbered(chain(head, pieces), reading))


class _Sentences:
    """Gathers rows into sentences."""

    def __init__(self, layout: Layout, reading: Reading) -> None:
        self.layout, self.reading = layout, reading
        self.words: list[str] = []
        self.tags: list[Tag] = []
        self.known_tags: dict[str, Tag] = {}
        self.prefixed = layout.prefixed
        self.annotated: frozenset[str] | None = None
        self.group = [""] * len(layout.groups)
        self.first_line = 0

    def read(self, lines: Iterator[str]) -> Iterator[Example]:
        layout, words, tags, known = self.layout, self.words, self.tags, self.known_tags
        separator, token, tag_column = layout.separator, layout.token, layout.tag
        width = 0 if layout.groups else layout.width
        for line in islice(lines, layout.skip):
            self._declare(line)
        for line in lines:
            cells = line.split(separator)
            # Nearly every line is a tidy row in the middle of a sentence, and needs no more than this.
            if words and len(cells) == width and (tag := known.get(cells[tag_column])):
                word = cells[token].strip(" \t")
                if word and word[0] not in '"-':
                    words.append(word)
                    tags.append(tag)
                    continue
            try:
                yield from self._take(line)
            except Malformed as fault:
                self.reading.refuse(fault)
        yield from self._end_sentence()

    def _take(self, line: str) -> Iterator[Example]:
        layout = self.layout
        cells = split_row(line, layout.separator, headed=bool(layout.header))
        if not any(cells) or line.isspace() or not line.strip("\x1a"):
            if not layout.numbers_sentences:
                yield from self._end_sentence()
        elif line.lstrip('"\ufeff').startswith(DOCUMENT_START) or cells == layout.header:
            yield from self._end_sentence()
        elif _DECLARATION.match(line):
            yield from self._end_sentence()
            self._declare(line)
        elif not _METADATA.match(line) and (row := self._parse(line, cells)):
            if self._starts_sentence(cells):
                yield from self._end_sentence()
            if not self.words:
                self.first_line = self.reading.number
            self.words.append(row[0])
            self.tags.append(row[1])

    def _starts_sentence(self, cells: list[str]) -> bool:
        # An id can stand on the sentence's first row alone.
        ids = ["".join(cells[index : index + 1]) for index in self.layout.groups]
        before, self.group = self.group, [new or old for new, old in zip(ids, self.group, strict=True)]
        return before != self.group

    def _parse(self, line: str, cells: list[str]) -> tuple[str, Tag] | None:
        """The row's word and tag, or None for a comment or a row without a token."""
        try:
            cells = self._fitted(line, cells)
            tag = self._tag(cells[self.layout.tag])
        except Malformed as fault:
            fields = line.count(" ") + 1 if self.layout.separator == " " else 3
            if line.lstrip('"').startswith("# ") and fields > 2 and not self.words:
                return None
            if self.reading.number > 1:
                raise
            raise Malformed(f"{fault} If the line is a header, call its columns token and tag.") from None
        word = cells[self.layout.token].removeprefix("\ufeff") or cells[self.layout.token]
        if word or line.startswith((" \t", "  ")):
            return word or " ", tag
        if tag is not OUTSIDE:
            raise Malformed(f"{shown(line)} has a tag but no token.")
        self.reading.note("left out rows without a token")
        return None

    def _fitted(self, line: str, cells: list[str]) -> list[str]:
        layout = self.layout
        if len(cells) == 1:
            # In an edited file, some rows have spaces for tabs; in a Chinese one, the token can be a space.
            cells = [""] * line.startswith(" ") + split_row(line.lstrip(" "), " ")
            cells = cells[1:] if len(cells) > layout.width and not cells[0] else cells
        if len(cells) == layout.width + 1 and cells[layout.token : layout.token + 2] == ["", ""]:
            cells = [*cells[: layout.token], layout.separator.strip(), *cells[layout.token + 2 :]]
        if any(cells[layout.width :]) or len(cells) <= max(layout.token, layout.tag):
            raise Malformed(
                f"{shown(line)} does not have {layout.width} columns, with a token in column "
                f"{layout.token + 1} and a tag in column {layout.tag + 1}. Correct or remove the line."
            )
        return cells

    def _tag(self, cell: str) -> Tag:
        if cell in self.known_tags:
            return self.known_tags[cell]
        if self.reading.labeled is False:
            return self.known_tags.setdefault(cell, OUTSIDE) if len(self.known_tags) < 1000 else OUTSIDE
        if not cell:
            raise Malformed(f"the tag in column {self.layout.tag + 1} is missing. Write O for no entity.")
        tag = self.reading.tag(cell)
        if tag is not OUTSIDE:
            if self.prefixed is None:
                self.prefixed = bool(tag.prefix)
            if self.prefixed != bool(tag.prefix):
                like = "B-PER" if self.prefixed else "PER"
                raise Malformed(f"{shown(cell)} is not a tag like this file's others, such as O or {like}.")
        self.known_tags[cell] = tag
        return tag

    def _declare(self, line: str) -> None:
        if match := _DECLARATION.match(line):
            names = frozenset(quoted or bare for quoted, bare in _DECLARED_NAME.findall(match[1]))
            self.annotated = None if "*" in names else names

    def _end_sentence(self) -> Iterator[Example]:
        if self.words:
            spans = self.reading.decoder.decode(self.tags, self.first_line)
            words = [word[0] for word in self.words] if self.layout.positioned else self.words
            example = Example.from_words(words, spans, annotated=self.annotated)
            self.words.clear()
            self.tags.clear()
            yield example
