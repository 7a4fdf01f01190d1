"""The options of the commands that run a model."""

import argparse
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ner_da.inference.tagger import Tagger

_PRECISIONS = {"32": "32-true", "bf16": "bf16-mixed", "16": "16-mixed"}


def add_model_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--model",
        required=True,
        help="A run folder, a saved or exported tagger, or a token-classification model: a path or hub name.",
    )
    parser.add_argument("--device", help="cpu, cuda or cuda:N. Default: a GPU, if there is one.")
    parser.add_argument(
        "--precision",
        type=lambda name: _PRECISIONS.get(name, name),
        metavar="{32,bf16,16}",
        help="The number format. Default: the fastest safe one for the device.",
    )


def load_model(options: argparse.Namespace) -> "Tagger":
    from ner_da.inference.tagger import Tagger

    return Tagger.load(options.model, options.device, options.precision)
