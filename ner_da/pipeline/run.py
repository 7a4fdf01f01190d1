"""The outcome of a fit."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ner_da.data.example import Example
from ner_da.inference.tagger import Tagger


@dataclass
class Run:
    """A finished fit.

    Attributes:
        metrics: What metrics.json holds.
        config: What config.yaml holds.
        gold: The test split or, without one, the validation split.
        predicted: The tagger's output for `gold`, under its names for the types.
    """

    folder: Path
    tagger: Tagger
    metrics: dict[str, Any] = field(repr=False)
    config: dict[str, Any] = field(repr=False)
    gold: list[Example] = field(repr=False)
    predicted: list[Example] = field(repr=False)
