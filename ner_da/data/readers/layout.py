"""Which separator a column file uses and what its columns hold, worked out from its first lines."""

import csv
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby

from ner_da.data.readers.options import ReadOptions, flag
from ner_da.data.readers.reading import Malformed, is_number
from ner_da.data.tags import OUTSIDE, UNTYPED, parse_tag
from ner_da.data.types import fold_type
from ner_da.data.words import is_unspaced

# The first is Label Studio's, whose types can hold spaces.
SEPARATORS = (" -X- _ ", "\t", ",", ";", " ", "|")
DOCUMENT_START = "-DOCSTART-"
SPREADSHEET_QUOTED = re.compile(r'(?:^|\t)"(?:(?:[^"\t]*+"")++|[^",\t]*+,)[^"\t]*+"')
"""A cell between tabs that a spreadsheet has quoted because it holds a quote or a comma."""

_TOKEN_NAMES = ("token", "tokens", "word", "words", "form", "char", "character", "字", "词", "字符", "text")
_TAG_NAMES = ("ner", "nertag", "nertags", "nerlabel", "ne", "gold", "bio", "biotag", "iob", "iobtag",
              "label", "labels", "tag", "tags", "entity", "标签")  # fmt: skip
_SENTENCE_NAME = re.compile(r"(sent|sentence|句子?)(id|idx|index|no|nr|num|number|编号)?")
_DOCUMENT_NAME = re.compile(r"(doc|document|text|tweet|message)(id|idx|no|number)")
_MAX_MEAN_TOKEN = 9
_CHUNK = re.compile(r"[BIES]-(NP|VP|PP)")


@dataclass(frozen=True)
class Layout:
    """A column file's shape.

    Attributes:
        groups: The columns whose value changes where a sentence starts.
        header: The header's cells; it and anything above it are the first `skip` lines.
        fit: The share of the first rows that have a tag in the tag column.
        prefixed: Whether tags look like B-PER rather than PER; None if the first lines do not say.
        rival: Another column that could hold the tags.
        positioned: Whether each token is a character and its position in the word, as in the Weibo corpus.
    """

    separator: str
    width: int
    token: int
    tag: int
    groups: tuple[int, ...]
    header: list[str]
    skip: int
    rows: int
    fit: float
    prefixed: bool | None
    rival: int | None
    positioned: bool

    @property
    def numbers_sentences(self) -> bool:
        """Whether a column gives each sentence's id, so that blank rows mean nothing."""
        return any(_SENTENCE_NAME.fullmatch(fold_type(name)) for name in self.header)


def split_row(line: str, separator: str, headed: bool = False) -> list[str]:
    """A line's cells. Only tabs and ASCII spaces separate or pad them: any other space can be a token."""
    if separator == " ":
        return re.split("[ \t]+", line.strip(" \t"))
    cells = line.split(separator)
    if '"' in line and len(separator) == 1:
        # Between tabs a quote is usually a token, unless a spreadsheet has been at the file.
        quoted = separator != "\t" or headed or line.endswith('"') or SPREADSHEET_QUOTED.search(line)
        try:
            if quoted:
                cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True, strict=True))
        except csv.Error:
            pass
    return [cell.strip(" \t") for cell in cells]


def find_layout(head: Sequence[str], options: ReadOptions) -> Layout | None:
    """The layout under which most of the lines have a tag, or None if they do not split into columns."""
    lines = [line.removesuffix("\n")[:2000] for line in head]
    layouts = [layout for separator in SEPARATORS for layout in _layouts(lines, separator, options)]
    return max(layouts, key=lambda layout: layout.fit, default=None)


def _layouts(lines: list[str], separator: str, options: ReadOptions) -> Iterator[Layout]:
    table = [split_row(line, separator) for line in lines]
    skip = _header_end(table, separator, options)
    header = table[skip - 1] if skip else []
    body = [
        cells
        for line, cells in zip(lines[skip:], table[skip:], strict=True)
        if any(cells) and not line.startswith((DOCUMENT_START, "# ", '"# '))
    ] or [cells for cells in table[skip:] if cells[0] == "#" and len(cells) == 2]
    widths = Counter(len(cells) for cells in body if len(cells) > 1)
    if not widths:
        return
    width = len(header) or max(widths, key=lambda width: (widths[width], -width))
    rows = [cells + [""] * (width - len(cells)) for cells in body if 1 < len(cells) <= width]
    columns = {index: cells for index, cells in enumerate(zip(*rows, strict=True)) if any(cells)}
    if len(columns) < 2:
        return
    names = [fold_type(name) for name in header]
    fits = {index: _count_tags(cells, options) / len(body) for index, cells in columns.items()}
    likely = [index for index in columns if fits[index] >= 0.8 * max(fits.values())]
    likely = [index for index in likely if not any(map(_CHUNK.fullmatch, columns[index]))] or likely
    named = [index for index in _named(names, _TAG_NAMES) if index in likely]
    tag = _chosen(options.tag_column, names, width, (named or likely[::-1])[0])
    others = [index for index in columns if index != tag]
    groups = _groups(names, {index: columns[index] for index in others})
    worded = [index for index in others if index not in groups and not _is_count(columns[index])]
    named = [index for index in _named(names, _TOKEN_NAMES) if index != tag]
    token = _chosen(options.text_key if header else None, names, width, (named or worded or others)[0])
    tags = [tag for tag in map(parse_tag, columns.get(tag, ())) if tag and tag is not OUTSIDE]
    prefixed = 2 * sum(bool(tag.prefix) for tag in tags) >= len(tags) if tags else None
    rivals = [index for index in likely if index not in (tag, token) and columns[index] != columns.get(tag)]
    rival = rivals[0] if rivals and options.tag_column is None else None
    fit = fits.get(tag, 0) if 0 <= tag < width else max(fits.values())
    tokens = columns.get(token, ())
    if _is_count(columns.get(tag, ())) and sum(map(len, tokens)) > _MAX_MEAN_TOKEN * len(tokens):
        fit = 0  # whole texts with a class each
    positioned = _is_positioned(tokens)
    yield Layout(
        separator, width, token, tag, groups, header, skip, len(body), fit, prefixed, rival, positioned
    )


def check_choices(layout: Layout, options: ReadOptions) -> None:
    """Refuse an option that names a column that the file lacks."""
    for field, index in (("tag_column", layout.tag), ("text_key", layout.token)):
        if not 0 <= index < layout.width or layout.tag == layout.token:
            columns = ", ".join(layout.header) or f"1 to {layout.width}"
            given = getattr(options, field)
            raise Malformed(f"{given!r} will not do for {flag(field)}: the columns are {columns}.")


def _header_end(table: list[list[str]], separator: str, options: ReadOptions) -> int:
    """How many lines the header and any title above it take."""
    token_names = {*_TOKEN_NAMES, fold_type(options.text_key or "token")}
    tag_names = {*_TAG_NAMES, fold_type(str(options.tag_column))} - {"none"}
    for number, cells in enumerate(table[:30], 1):
        if "O" in cells:
            break
        names = {fold_type(cell) for cell in cells if not is_number(cell)}
        below = next((row for row in table[number:] if any(row)), cells)
        is_title = separator == " " and len(cells) > len(below)
        if names & token_names and names & tag_names and not is_title:
            return number
    return 0


def _named(names: list[str], wanted: Sequence[str]) -> list[int]:
    return [names.index(name) for name in wanted if name in names]


def _chosen(option: int | str | None, names: list[str], width: int, default: int) -> int:
    if option is None:
        return default
    if is_number(str(option)):
        return int(option) + (width if int(option) < 0 else -1)
    return names.index(fold_type(str(option))) if fold_type(str(option)) in names else -1


def _count_tags(cells: Sequence[str], options: ReadOptions) -> float:
    """How many of the cells are tags. One that could be a word counts only in a column that has an O."""
    tags = [tag for tag in map(parse_tag, cells) if tag]
    sure = sum(tag is OUTSIDE or (bool(tag.prefix) and tag.label != UNTYPED) for tag in tags)
    if OUTSIDE in tags and len(set(tags)) <= 2 + len(cells) / 2:
        return sure + 0.8 * (len(tags) - sure)
    # Integer tags are mostly 0, which sets them apart from a column of ids or counts.
    if all(map(is_number, cells)) and (options.tag_names or 3 * cells.count("0") >= len(cells)):
        return 0.7 * len(cells)
    return sure


def _is_positioned(tokens: Sequence[str]) -> bool:
    numbered = all(is_number(token[1:]) for token in tokens)
    return numbered and len(tokens) > 1 and is_unspaced("".join(tokens))


def _is_count(cells: Sequence[str]) -> bool:
    return all(map(is_number, cells))


def _groups(names: list[str], columns: dict[int, Sequence[str]]) -> tuple[int, ...]:
    """The columns that number sentences or documents, rather than tokens."""
    if not names:
        first, cells = next(iter(columns.items()))
        return (first,) if len(columns) > 1 and _is_numbered_in_runs(cells) else ()
    return tuple(
        index
        for index, cells in columns.items()
        if _SENTENCE_NAME.fullmatch(names[index])
        or _DOCUMENT_NAME.fullmatch(names[index])
        or (names[index] not in _TOKEN_NAMES and _is_numbered_in_runs(cells))
    )


def _is_numbered_in_runs(cells: Sequence[str]) -> bool:
    runs = [value for value, _ in groupby(filter(None, cells))]
    has_digits = all(any(map(str.isdecimal, value)) for value in runs)
    return has_digits and len(set(runs)) == len(runs) and 2 * len(runs) <= len(cells)
