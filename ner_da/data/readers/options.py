"""What a user can say about a file that the file does not say itself."""

from dataclasses import dataclass
from typing import Literal

Format = Literal[
    "columns",
    "jsonl",
    "doccano",
    "label-studio",
    "prodigy",
    "huggingface",
    "cluener",
    "boson",
    "table",
    "text",
]


@dataclass(frozen=True)
class ReadOptions:
    """How to read data files.

    Attributes:
        format: The format, where the one chosen from the file itself is wrong.
        encoding: The text encoding, such as gb18030, cp1252 or utf-16.
        offsets: What character offsets count, where they are ambiguous after an emoji or a rare character.
        tag_column: The column or JSON field that holds the tags: a name, or a number from 1 (-1 is the last).
        tag_names: The tags that integer tags stand for, in order from 0.
        text_key: The JSON field or column that holds the text or the tokens.
        unreviewed: Whether rows that may not have been reviewed have no entities (negative) or no labels yet.
        predictions: Take Label Studio's predictions as the labels of tasks that have no annotation.
        unit: What one text is in a plain text file.
        types: The only types that the file annotates; any other is unknown there, rather than absent.
    """

    format: Format | None = None
    encoding: str = "utf-8"
    offsets: Literal["code-points", "utf-16"] | None = None
    tag_column: int | str | None = None
    tag_names: list[str] | None = None
    text_key: str | None = None
    unreviewed: Literal["negative", "unlabeled"] | None = None
    predictions: bool = False
    unit: Literal["line", "paragraph", "file"] = "line"
    types: list[str] | None = None


DEFAULTS = ReadOptions()


def flag(field: str, value: str = "") -> str:
    """An option as a message names it, in both of its spellings."""
    return f"{f'--{field} {value}'.strip()} (in fit, --data.reading.{field})"
