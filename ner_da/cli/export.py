"""`ner-da export`: write a tagger as ONNX."""

import argparse

from ner_da.cli.models import add_model_option
from ner_da.errors import log


def main(args: list[str]) -> None:
    parser = argparse.ArgumentParser(
        "ner-da export", description="Write a tagger as ONNX, which the other commands run on a CPU."
    )
    add_model_option(parser)
    parser.add_argument("--output", required=True, metavar="DIR", help="The folder to write.")
    numbers = parser.add_mutually_exclusive_group()
    numbers.add_argument(
        "--int8", action="store_true", help="Use 8-bit weights, which are smaller and faster."
    )
    numbers.add_argument(
        "--precision", type=str.lower, choices=("fp32", "int8"), help="int8 is --int8. Default: fp32."
    )
    parser.add_argument("--overwrite", action="store_true", help="Replace an earlier export in the folder.")
    options = parser.parse_args(args)
    from ner_da.inference.tagger import Tagger

    int8 = options.int8 or options.precision == "int8"
    Tagger.load(options.model, "cpu").export(options.output, int8, options.overwrite)
    log.info(f"The export is in {options.output}.")
