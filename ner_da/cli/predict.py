"""`ner-da predict`: tag text."""

import argparse
import sys
from collections.abc import Iterator
from pathlib import Path

from ner_da.cli.bursts import bursts
from ner_da.cli.models import add_input_option, add_model_options, load_model, unlabeled_input
from ner_da.cli.options import add_output_options, add_reading_options, open_output
from ner_da.data.example import Example
from ner_da.data.readers.files import STDIN
from ner_da.data.writers import write


def main(args: list[str]) -> None:
    parser = argparse.ArgumentParser("ner-da predict", description="Tag text, in flat memory.")
    add_model_options(parser)
    add_input_option(parser, "test")
    add_output_options(parser)
    add_reading_options(parser)
    options = parser.parse_args(args)
    with open_output(options) as output:
        texts = unlabeled_input(options, "test")
        tagger = load_model(options)

        def tagged() -> Iterator[Example]:
            for burst in bursts(texts) if _is_pipe(options.input) else [texts]:
                yield from tagger.stream(burst)
                output.flush()

        write(tagged(), output, options.to)


def _is_pipe(source: str) -> bool:
    if source == STDIN:
        return sys.stdin.isatty() or not sys.stdin.seekable()
    return Path(source).is_fifo() or Path(source).is_char_device()
