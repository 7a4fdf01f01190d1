"""`ner-da convert`: write a data file in another format."""

import argparse

from ner_da.cli.options import add_output_options, add_reading_options, open_output, reading_options
from ner_da.data.sources import load_source
from ner_da.data.writers import with_tokens, write


def main(args: list[str]) -> None:
    parser = argparse.ArgumentParser(
        prog="ner-da convert", description="Write a data file in another format."
    )
    parser.add_argument(
        "file",
        help="A file, a folder, - for standard input, or a corpus as NAME (its train split) or NAME:SPLIT.",
    )
    add_output_options(parser)
    add_reading_options(parser)
    namespace = parser.parse_args(args)
    with open_output(namespace) as output:
        examples = load_source(namespace.file, "train", reading_options(namespace))
        write(map(with_tokens, examples) if namespace.to == "jsonl" else examples, output, namespace.to)
