"""The options that every command which reads or writes data shares."""

import argparse
import io
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import fields
from pathlib import Path
from typing import Any, Literal, TextIO, get_args, get_origin

from ner_da.data.readers import ReadOptions
from ner_da.data.types import parse_names
from ner_da.data.writers import FORMATS
from ner_da.errors import NerDaError
from ner_da.files import atomic


def add_reading_options(parser: argparse.ArgumentParser) -> None:
    """One option for each field of ReadOptions, described by its docstring."""
    group = parser.add_argument_group("reading files")
    described = dict(re.findall(r"^ +(\w+): (.+)$", ReadOptions.__doc__ or "", re.MULTILINE))
    for field in fields(ReadOptions):
        kinds = (field.type, *get_args(field.type))
        settings: dict[str, Any] = {"default": field.default, "help": described.get(field.name, "")}
        if field.type is bool:
            settings["action"] = "store_true"
        elif list[str] in kinds:
            settings.update(type=parse_names, metavar="A,B,…")
        elif literals := [kind for kind in kinds if get_origin(kind) is Literal]:
            settings.update(type=str.lower, choices=get_args(literals[0]))
        if field.default:
            settings["help"] += f" Default: {field.default}."
        spellings = dict.fromkeys([f"--{field.name}", f"--{field.name.replace('_', '-')}"])
        group.add_argument(*spellings, **settings)


def reading_options(namespace: argparse.Namespace) -> ReadOptions:
    return ReadOptions(**{field.name: getattr(namespace, field.name) for field in fields(ReadOptions)})


def add_output_options(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("output")
    group.add_argument("--output", metavar="FILE", help="The file to write. Default: standard output.")
    group.add_argument(
        "--to", type=str.lower, choices=FORMATS, default="jsonl", help="The format. Default: %(default)s."
    )
    group.add_argument("--overwrite", action="store_true", help="Replace the output file if it exists.")


@contextmanager
def open_output(namespace: argparse.Namespace) -> Iterator[TextIO]:
    """Standard output, or a file that appears only once it is complete; either way in UTF-8."""
    if namespace.output in (None, "-"):
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(encoding="utf-8", errors="replace")
        yield sys.stdout
        sys.stdout.flush()
        return
    path = Path(namespace.output).expanduser()
    if path.is_dir():
        raise NerDaError(f"{path} is a folder. Give --output the name of a file.")
    if path.exists() and not path.is_file():  # a pipe or a device, which must not be replaced
        with _open(path) as file:
            yield file
        return
    _refuse_existing(path, namespace)
    target = path.resolve()
    with atomic(target) as partial:
        with _open(partial) as file:
            if target.exists():
                partial.chmod(target.stat().st_mode)
            yield file
        _refuse_existing(path, namespace)


def _open(path: Path) -> TextIO:
    return path.open("w", encoding="utf-8", errors="replace", newline="\n")


def _refuse_existing(path: Path, namespace: argparse.Namespace) -> None:
    if path.exists() and not namespace.overwrite:
        raise NerDaError(f"{path} exists. Choose another --output, or pass --overwrite to replace it.")
