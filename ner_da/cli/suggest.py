"""`ner-da suggest`: choose the sentences to label next."""

import argparse
from dataclasses import replace

from ner_da.cli.models import add_input_option, add_model_options, load_model, unlabeled_input
from ner_da.cli.options import add_output_options, add_reading_options, open_output, reading_options
from ner_da.data.sources import load_source
from ner_da.data.writers import write
from ner_da.datamodules.sampling import MAX_UNLABELED
from ner_da.inference.strategies import DEFAULT_STRATEGY, STRATEGIES


def main(args: list[str]) -> None:
    parser = argparse.ArgumentParser(
        "ner-da suggest", description="Write the texts that are best labelled next, as pre-annotations."
    )
    add_model_options(parser)
    add_input_option(parser, "train")
    parser.add_argument("--count", type=int, default=50, help="How many texts. Default: %(default)s.")
    for name, summary in {
        "--labeled": "Annotated files, whose labelled texts are skipped: training, validation and test data.",
        "--exclude": "Files whose texts are all skipped, such as a batch that is still being labelled.",
    }.items():
        parser.add_argument(name, nargs="+", action="extend", default=[], metavar="FILE", help=summary)
    described = "; ".join(f"{name}: {summary}" for name, summary in STRATEGIES.items())
    parser.add_argument(
        "--strategy", choices=STRATEGIES, default=DEFAULT_STRATEGY, help=f"{described}. Default: %(default)s."
    )
    parser.add_argument("--seed", type=int, default=0, help="Of every random choice. Default: %(default)s.")
    parser.add_argument(
        "--max_pool",
        type=int,
        default=MAX_UNLABELED,
        help="Rank a random sample of this many texts from a larger input. Default: %(default)s.",
    )
    add_output_options(parser)
    add_reading_options(parser)
    options = parser.parse_args(args)
    with open_output(options) as output:
        pool = unlabeled_input(options, "train")
        reading = replace(reading_options(options), format=None)  # --format speaks of the input alone.
        skipped = [e for file in options.labeled for e in load_source(file, "train", reading, labeled=True)]
        skipped += [e for file in options.exclude for e in load_source(file, "test", reading, labeled=False)]
        from ner_da.inference.suggestion import suggest

        tagger = load_model(options)
        chosen = suggest(
            tagger, pool, options.count, skipped, options.strategy, options.seed, options.max_pool
        )
        write(chosen, output, options.to)
