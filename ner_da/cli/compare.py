"""`ner-da compare`: does a recipe beat plain fine-tuning on this data?"""

import argparse

from rich.console import Console

from ner_da.errors import NerDaError, log

_DECIDED_HERE = {"--seed_everything": "--seeds", "--resume": "the same --output_dir"}


def main(args: list[str]) -> None:
    parser = argparse.ArgumentParser(
        "ner-da compare",
        description="Run recipes beside source-only, target-only and plain fine-tuning, on the same samples.",
        epilog="Other options, such as --encoder, --data.* and --stages.*, are those of `ner-da fit`.",
        allow_abbrev=False,
    )
    parser.add_argument(
        "--recipes", "--config", nargs="+", action="extend", help="Presets or config files. Default: default."
    )
    parser.add_argument(
        "--budgets", type=_numbers, nargs="+", action="extend", help="Label budgets. Default: --data.budget."
    )
    parser.add_argument(
        "--seeds", type=_numbers, nargs="+", action="extend", help="The seeds themselves. Default: 0 1 2."
    )
    parser.add_argument(
        "--split", choices=["test", "val"], default="test", help="Use val to choose settings."
    )
    parser.add_argument(
        "--output_dir", default="runs/compare", help="Finished runs in it are reused. Default: %(default)s."
    )
    parser.add_argument(
        "--keep_models", action="store_true", help="Keep every run's model, not only its scores."
    )
    parser.add_argument("--json", action="store_true", help="Print the table as JSON, in fractions.")
    options, rest = parser.parse_known_args(args)
    for option in rest:
        if (name := option.partition("=")[0]) in _DECIDED_HERE:
            raise NerDaError(f"compare takes {_DECIDED_HERE[name]} in place of {name}.")

    from ner_da.evaluation.verdicts import comparison_table
    from ner_da.pipeline.comparison import Comparison

    budgets, seeds = ([n for part in given or [] for n in part] for given in (options.budgets, options.seeds))
    recipes = options.recipes or ["default"]
    comparison = Comparison(
        recipes, options.output_dir, budgets, seeds or (0, 1, 2), rest, options.split, options.keep_models
    )
    rows = comparison.run()
    if options.json:
        print((comparison.folder / "comparison.json").read_text(encoding="utf-8"), end="")
    else:
        console = Console()
        console.width = console.width if console.is_terminal else 140
        console.print(comparison_table(rows, options.split))
    log.info(f"The table and the learning curve are in {comparison.folder}: comparison.json and curve.png.")


def _numbers(text: str) -> list[int]:
    return [int(part) for part in text.strip("[]").split(",")]
