"""Measures the strategies of `ner-da suggest` against random choice.

For each seed one model is fine-tuned on the source. It picks the first budget's sentences from a target's
training split; the model refitted on their gold labels picks the next ones, and so on. Every fit starts
from the source model. Results go to standard output as JSON lines, and their means to standard error.

    python benchmarks/suggest.py > results.jsonl
"""

import argparse
import json
import sys
from collections import defaultdict
from collections.abc import Iterator
from contextlib import redirect_stdout
from dataclasses import replace
from statistics import fmean
from tempfile import TemporaryDirectory
from typing import Any

from ner_da import CrossDomainDataModule, Example, Pipeline, Tagger
from ner_da.data.corpora import SPLITS, load_corpus
from ner_da.data.example import types_of
from ner_da.evaluation.scores import score
from ner_da.inference.strategies import STRATEGIES
from ner_da.inference.suggestion import suggest


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--encoder", default="google-bert/bert-base-cased")
    parser.add_argument("--source", default="conll2003")
    parser.add_argument("--source_model", help="A trained model to use instead; {seed} is filled in.")
    parser.add_argument("--corpora", nargs="+", default=["wnut2016", "wikigold"])
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    parser.add_argument("--budgets", nargs="+", type=int, default=[100, 200])
    parser.add_argument("--strategies", nargs="+", choices=STRATEGIES, default=list(STRATEGIES))
    parser.add_argument("--settings", type=json.loads, default={}, help="JSON to lay over the preset.")
    return parser.parse_args()


def fit(options: argparse.Namespace, encoder: str | Tagger, seed: int, **data: Any) -> Tagger:
    with TemporaryDirectory() as folder, redirect_stdout(sys.stderr):
        pipeline = Pipeline.from_config(
            "finetune", options.settings, encoder=encoder, seed=seed, output_dir=folder
        )
        return pipeline.fit(CrossDomainDataModule(**data)).tagger


def rounds(
    options: argparse.Namespace, source: Tagger, corpus: str, strategy: str, seed: int
) -> Iterator[dict[str, Any]]:
    train, val, test = (load_corpus(corpus, split) for split in SPLITS)
    types = frozenset(types_of(train))
    pool = [replace(example.without_labels(), meta={"id": place}) for place, example in enumerate(train)]
    labeled: list[Example] = []
    tagger = source
    for budget in sorted(options.budgets):
        chosen = suggest(tagger, pool, budget - len(labeled), labeled + val + test, strategy, seed)
        labeled += [replace(train[example.meta["id"]], annotated=types) for example in chosen]
        tagger = fit(options, source, seed, target=list(labeled))
        yield {
            "corpus": corpus,
            "budget": budget,
            "strategy": strategy,
            "seed": seed,
            "val_f1": score(val, tagger.predict(val))["f1"],
            "test_f1": score(test, tagger.predict(test))["f1"],
            "words": sum(len(example.starts) for example in labeled),
            "entities": sum(len(example.entities) for example in labeled),
        }


def main() -> None:
    options, groups = parse_options(), defaultdict(list)
    for seed in options.seeds:
        if options.source_model:
            source = Tagger.load(options.source_model.format(seed=seed))
        else:
            source = fit(options, options.encoder, seed, source=options.source)
        for corpus in options.corpora:
            for strategy in options.strategies:
                for result in rounds(options, source, corpus, strategy, seed):
                    print(json.dumps(result), flush=True)
                    groups[corpus, result["budget"], strategy].append(result)
    for (corpus, budget, strategy), results in sorted(groups.items()):
        val, test, words = (fmean(r[key] for r in results) for key in ("val_f1", "test_f1", "words"))
        row = f"{corpus:<18}{budget:>4} {strategy:<10} val {100 * val:.1f}  test {100 * test:.1f}"
        print(f"{row}  words {words:,.0f}", file=sys.stderr)


if __name__ == "__main__":
    main()
