"""Examples from files, folders, standard input and Python objects, in any of the known formats."""

import os
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from itertools import chain
from typing import IO, Any, get_args

from ner_da.data.example import Example
from ner_da.data.readers import boson, columns, files, table, text
from ner_da.data.readers.detect import detect, take_head
from ner_da.data.readers.huggingface import with_class_labels
from ner_da.data.readers.json_values import parse_values
from ner_da.data.readers.options import DEFAULTS, Format, ReadOptions, flag
from ner_da.data.readers.reading import Reading, Report, shown
from ner_da.data.readers.rows import read_rows
from ner_da.errors import NerDaError, choices, log

__all__ = ["ReadOptions", "Report", "Source", "read", "source_name", "stream"]

Source = str | os.PathLike[str] | Iterable[Any]
"""A file, folder or zip archive, "-" for standard input, a Dataset, or Examples, dicts or texts."""

_LINE_FORMATS = {"columns": columns.read, "boson": boson.read, "table": table.read, "text": text.read}


def read(source: Source, options: ReadOptions = DEFAULTS, *, labeled: bool | None = None) -> list[Example]:
    """All the examples that `stream` gives."""
    return list(stream(source, options, labeled=labeled))


def stream(
    source: Source,
    options: ReadOptions = DEFAULTS,
    *,
    labeled: bool | None = None,
    report: Report | None = None,
) -> Iterator[Example]:
    """The source's examples, one at a time.

    Args:
        labeled: True gives only labelled examples, and an error if there is none. False gives every text
            without its labels. None gives what the source holds.
        report: Receives what was repaired or left out, which is otherwise logged.
    """
    if options.format not in (None, *get_args(Format)):
        raise NerDaError(
            f"Unknown format {options.format!r}. {choices(str(options.format), get_args(Format))}"
        )
    findings = report or Report()
    found, is_empty = False, True
    for reading, examples in _open(source, options, labeled, findings):
        for example in examples:
            is_empty = False
            if labeled is False:
                yield example.without_labels() if example.is_labeled or example.entities else example
            elif example.is_labeled:
                found = True
                yield _declared(example, reading)
            elif labeled:
                reading.note("left out texts that have no labels")
            else:
                yield example
        reading.finish()
    if labeled and not found and not findings.malformed:
        formats = "docs/data.md lists the formats."
        raise NerDaError(
            " ".join([f"{source_name(source)} has no labelled sentences; {formats}", *findings.notes])
        )
    if report is None:
        if is_empty:
            log.warning(f"{source_name(source)} holds no text.")
        for note in findings.notes:
            log.warning(note)


def source_name(source: Source) -> str:
    """What messages call the source."""
    if not isinstance(source, str | os.PathLike):
        return f"the given {type(source).__name__}"
    return "standard input" if source == files.STDIN else os.fspath(source)


def _open(
    source: Source, options: ReadOptions, labeled: bool | None, report: Report
) -> Iterator[tuple[Reading, Iterator[Example]]]:
    name = source_name(source)
    if isinstance(source, str | os.PathLike):
        for inner, file in files.find_files(os.fspath(source)):
            reading = Reading(f"{name.rstrip('/')}/{inner}" if inner else name, options, labeled, report)
            yield reading, _read_file(file, inner, reading)
    elif isinstance(source, Mapping) or not isinstance(source, Iterable):
        raise NerDaError(f"Cannot read {name}. Give a path, a list of examples or one split of a dataset.")
    else:
        options = with_class_labels(options, getattr(source, "features", None) or {})
        reading = Reading(name, options, labeled, report, counting="item")
        yield reading, read_rows((item for reading.number, item in enumerate(source, 1)), reading)


def _read_file(file: files.File, name_in_folder: str, reading: Reading) -> Iterator[Example]:
    with files.open_text(file, reading) as opened:
        for example in _read_text(opened, reading):
            if name_in_folder and not example.is_labeled:
                example.meta = {"file": name_in_folder, **example.meta}
            yield example


def _read_text(file: IO[str], reading: Reading) -> Iterator[Example]:
    pieces = files.pieces(file)
    head = take_head(pieces, hurry=reading.labeled is False and not file.seekable())
    # UTF-16 without a byte order mark decodes as UTF-8, with a NUL for every other character.
    if head and 4 * head[0].count("\0") > len(head[0]):
        raise files.wrong_encoding(reading)
    name = reading.options.format or detect(head, reading)
    if name not in _LINE_FORMATS:
        return read_rows(parse_values(chain(head, pieces), reading), reading)
    reading.report.formats.add(name)
    filled = ((number, line) for number, line in enumerate(head, 1) if line.strip())
    if name == "text" and reading.labeled and (first := next(filled, None)):
        raise NerDaError(
            f"{reading.name}, line {first[0]}: {shown(first[1].strip())} is plain text, but labels are "
            "needed: a token and a tag on each line, or an annotation tool's export. If the file has them, "
            f"name its format with {flag('format')}."
        )
    return _LINE_FORMATS[name](chain(head, pieces), reading)


def _declared(example: Example, reading: Reading) -> Example:
    """The example with the types that it annotates: its file's own declaration, or else the option's."""
    if example.annotated is None and reading.options.types:
        example = replace(example, annotated=frozenset(reading.options.types))
    if example.annotated is not None:
        for entity in example.entities:
            if entity.label not in example.annotated:
                reading.note(
                    f"kept entities of the type {entity.label!r}, which is not among the declared ones"
                )
    return example
