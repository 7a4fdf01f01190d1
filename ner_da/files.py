"""Writes that a crash cannot leave half done."""

import json
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from operator import methodcaller
from pathlib import Path
from typing import Any


def remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """A scratch path, for a file or a folder, that takes the place of `path` if the block ends well."""
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch, replaced = (path.with_name(f".{path.name}.{os.getpid()}.{end}") for end in ("partial", "old"))
    try:
        yield scratch
        if scratch.is_dir() and path.is_dir():
            path.rename(replaced)
        scratch.replace(path)
        remove(replaced)
    finally:
        remove(scratch)


def write_text(path: Path, text: str) -> None:
    with atomic(path) as scratch:
        scratch.write_text(text, encoding="utf-8")


def write_json(path: Path, value: Any) -> None:
    """Arrays, tensors and their scalars are written as lists and numbers."""
    write_text(path, json.dumps(value, indent=2, ensure_ascii=False, default=methodcaller("tolist")) + "\n")


def read_json(path: Path) -> Any:
    return json.loads(path.read_bytes())
