"""The options of the commands that run a model."""

import argparse
import gc
from collections.abc import Iterator
from itertools import chain, islice
from typing import TYPE_CHECKING

from ner_da.cli.options import reading_options
from ner_da.data.example import Example
from ner_da.data.readers.files import STDIN
from ner_da.data.sources import load_source

if TYPE_CHECKING:
    from ner_da.inference.tagger import Tagger


def add_model_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--model",
        required=True,
        help="A run folder, a saved or exported tagger, or a token-classification model: a path or hub name.",
    )


def add_model_options(parser: argparse.ArgumentParser) -> None:
    add_model_option(parser)
    parser.add_argument("--device", help="cpu, cuda or cuda:N. Default: a GPU, if there is one.")
    parser.add_argument(
        "--precision",
        metavar="{32,bf16,16}",
        help="The number format. Default: the fastest safe one for the device.",
    )


def load_model(options: argparse.Namespace) -> "Tagger":
    # The imports make many lasting objects, which the collector would go through again and again.
    gc.disable()
    try:
        from ner_da.inference.tagger import Tagger

        return Tagger.load(options.model, options.device, options.precision)
    finally:
        gc.freeze()
        gc.enable()


def add_input_option(parser: argparse.ArgumentParser, split: str) -> None:
    parser.add_argument(
        "--input",
        default="-",
        help=f"A data file, a folder, or a corpus (its {split} split). Default: standard input.",
    )


def unlabeled_input(options: argparse.Namespace, split: str) -> Iterator[Example]:
    """The input's texts. A file is opened at once, so that a bad one fails before a model is loaded."""
    texts = load_source(options.input, split, reading_options(options), labeled=False)
    return texts if options.input == STDIN else chain(list(islice(texts, 1)), texts)
