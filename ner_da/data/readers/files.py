"""From a path, a folder, a zip archive or standard input to lines of text."""

import io
import lzma
import sys
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import partial
from pathlib import Path, PurePath, PurePosixPath
from typing import IO, NamedTuple

from ner_da.data.readers.options import flag
from ner_da.data.readers.reading import Reading
from ner_da.errors import NerDaError, log

MAX_LINE = 10_000_000
"""Characters in a line, or in one item of a JSON array."""
MAX_NESTING = 100

STDIN = "-"
COLUMN_SUFFIXES = {".conll", ".bio", ".iob", ".iob2", ".bioes", ".bmes"}
JSON_SUFFIXES = {".json", ".jsonl", ".ndjson"}
TABLE_SUFFIXES = {".csv", ".tsv"}
_SUFFIXES = {"", ".txt", ".text", ".md"} | COLUMN_SUFFIXES | JSON_SUFFIXES | TABLE_SUFFIXES
_HIDDEN = (".", "__MACOSX")
_DAMAGED_ZIP = (zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError)


class _Member(NamedTuple):
    """A file in an archive. zipfile.Path would skip a name that starts with `/`, and hang on `//`."""

    archive: zipfile.ZipFile
    name: str


File = Path | _Member


def find_files(source: str) -> Iterator[tuple[str, File]]:
    """The data files at a path, each with its name inside the folder or archive, if it is in one."""
    path = Path(source).expanduser()
    archive, _, member = source.partition("!")
    if source == STDIN or (path.exists() and not path.is_dir() and path.suffix.lower() != ".zip"):
        yield "", path
    elif path.is_dir():
        yield from _data_files(source, dict(_walk(path)))
    elif path.exists() or (member and zipfile.is_zipfile(archive)):
        try:
            with zipfile.ZipFile(path if path.exists() else archive) as zipped:
                if path.exists():
                    yield from _data_files(source, dict(_members(zipped)))
                elif member in zipped.namelist():
                    yield "", _Member(zipped, member)
                else:
                    raise NerDaError(f"{archive} holds no {member!r}, only {', '.join(zipped.namelist())}.")
        except (zipfile.BadZipFile, NotImplementedError, UnicodeError) as error:
            raise NerDaError(f"{source} cannot be unzipped: {error}.") from None
    else:
        raise NerDaError(f"{source}: no such file or folder.")


def _data_files(source: str, files: dict[str, File]) -> list[tuple[str, File]]:
    others = {name for name in files if PurePath(name).suffix.lower() not in _SUFFIXES}
    if len(others) == len(files):
        suffixes = " ".join(sorted(_SUFFIXES)).strip()
        raise NerDaError(f"{source} holds no file that ends in one of {suffixes}. Name the file itself.")
    if others:
        log.warning(f"{source}: skipped {len(others):,} files for their suffix, such as {min(others)}.")
    return [(name, file) for name, file in files.items() if name not in others]


def _walk(folder: Path, prefix: str = "") -> Iterator[tuple[str, File]]:
    for name in sorted(child.name for child in folder.iterdir()):
        child = folder / name
        if name.startswith(_HIDDEN):
            continue
        if child.is_file():
            yield prefix + name, child
        elif child.is_dir() and not child.is_symlink():
            yield from _walk(child, f"{prefix}{name}/")


def _members(archive: zipfile.ZipFile) -> Iterator[tuple[str, File]]:
    for name in sorted(archive.namelist(), key=lambda name: name.split("/")):
        parts = PurePosixPath(name).parts
        if not name.endswith("/") and not any(part.startswith(_HIDDEN) for part in parts):
            yield name, _Member(archive, name)


@contextmanager
def open_text(file: File, reading: Reading) -> Iterator[IO[str]]:
    """The file as text. A fault in its bytes, met at any point of the reading, becomes a NerDaError."""
    try:
        with _open(file, reading) as text:
            yield text
    except UnicodeError:
        raise wrong_encoding(reading) from None
    except _DAMAGED_ZIP as error:
        raise NerDaError(f"{reading.name} cannot be unzipped: {error}.") from None
    except OSError as error:
        raise NerDaError(f"{reading.name} cannot be read: {error}.") from None


def _open(file: File, reading: Reading) -> AbstractContextManager[IO[str]]:
    encoding = reading.options.encoding
    try:
        if isinstance(file, _Member):
            return io.TextIOWrapper(file.archive.open(file.name), encoding)
        if str(file) != STDIN:
            return file.open("r", encoding=encoding)
        if isinstance(sys.stdin, io.TextIOWrapper):
            sys.stdin.reconfigure(encoding=encoding, errors="strict", newline=None)
        return nullcontext(sys.stdin)
    except LookupError:
        raise NerDaError(f"Unknown encoding {encoding!r} for {flag('encoding')}. Try gb18030.") from None
    except RuntimeError as error:  # zipfile's error for a password
        raise NerDaError(f"{reading.name} cannot be read: {error}.") from None


def wrong_encoding(reading: Reading) -> NerDaError:
    return NerDaError(
        f"{reading.name} is not {reading.options.encoding.upper()} text. Save it as UTF-8 text, or name its "
        f"encoding, such as cp1252, gb18030 or utf-16, with {flag('encoding')}."
    )


def pieces(file: IO[str]) -> Iterator[str]:
    """The lines with their ends; one that is past the limit comes in pieces."""
    return iter(partial(file.readline, MAX_LINE + 2), "")


def numbered(lines: Iterable[str], reading: Reading) -> Iterator[str]:
    """The lines without their ends, counted in `reading` and held to the limit."""
    for reading.number, piece in enumerate(lines, 1):
        line = piece.removesuffix("\n")
        if len(line) > MAX_LINE:
            raise NerDaError(f"{reading.place} is past the limit of {MAX_LINE:,} characters. Split the line.")
        yield line
