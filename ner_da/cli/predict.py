"""`ner-da predict`: tag text."""

import argparse
from itertools import chain, islice

from ner_da.cli.models import add_model_options, load_model
from ner_da.cli.options import add_output_options, add_reading_options, open_output, reading_options
from ner_da.data.sources import load_source
from ner_da.data.writers import write


def main(args: list[str]) -> None:
    parser = argparse.ArgumentParser("ner-da predict", description="Tag text, in flat memory.")
    add_model_options(parser)
    parser.add_argument(
        "--input",
        default="-",
        help="A file of any known format, a folder or a corpus. Default: standard input.",
    )
    add_output_options(parser)
    add_reading_options(parser)
    options = parser.parse_args(args)
    with open_output(options) as output:
        texts = load_source(options.input, "test", reading_options(options), labeled=False)
        opening = list(islice(texts, 1))  # A bad file should fail before the model is loaded.
        write(load_model(options).stream(chain(opening, texts)), output, options.to)
