"""`ner-da test`: score a tagger."""

import argparse
import json

from rich.console import Console

from ner_da.cli.models import add_model_options, load_model
from ner_da.cli.options import add_reading_options, reading_options
from ner_da.data.example import types_of
from ner_da.data.sources import load_source
from ner_da.data.types import match_types, parse_type_map
from ner_da.errors import NerDaError, choices, log
from ner_da.evaluation.scores import comparable, score
from ner_da.evaluation.tables import score_table


def main(args: list[str]) -> None:
    parser = argparse.ArgumentParser(
        "ner-da test", description="Score what `predict` gives for labelled data."
    )
    add_model_options(parser)
    parser.add_argument(
        "--input", required=True, help="A labelled file, a corpus (its test split) or corpus:split."
    )
    parser.add_argument("--json", action="store_true", help="Print the score as JSON, in fractions.")
    parser.add_argument(
        "--type_map",
        default="",
        metavar="MODEL=DATA,…",
        help="The data's names for the model's types, where they are not plain synonyms.",
    )
    add_reading_options(parser)
    options = parser.parse_args(args)
    gold = list(load_source(options.input, "test", reading_options(options), labeled=True))
    tagger = load_model(options)
    type_map = _type_map(options.type_map, tagger.types, types_of(gold))
    predicted = comparable(gold, tagger.predict(gold), type_map)
    matched = match_types(tagger.types, types_of(gold), type_map).values()
    if missing := [name for name in types_of(gold) if name not in matched]:
        log.warning(
            f"The model does not tag {', '.join(missing)}. If it has other names for them, give --type_map."
        )
    result = score(gold, predicted)
    if options.json:
        print(json.dumps(result))
    else:
        Console().print(score_table(result, options.input))


def _type_map(text: str, model_types: list[str], data_types: list[str]) -> dict[str, str]:
    pairs = parse_type_map(text, "type_map")
    for names in pairs.items():
        for name, known, owner in zip(names, (model_types, data_types), ("model", "data"), strict=True):
            if name not in known:
                raise NerDaError(
                    f"--type_map names {name!r}, which the {owner} lacks. {choices(name, known)}"
                )
    return pairs
