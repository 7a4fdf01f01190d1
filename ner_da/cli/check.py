"""`ner-da check`: count what data files hold and list their problems."""

import argparse
import json
from collections import Counter
from collections.abc import Iterator
from typing import Any

import numpy as np

from ner_da.cli.options import add_reading_options, reading_options
from ner_da.data.checks import count_entities, find_overlaps, find_problems
from ner_da.data.example import Example
from ner_da.data.readers import ReadOptions, Report, source_name, stream
from ner_da.data.readers.reading import shown
from ner_da.data.sources import as_corpus
from ner_da.data.vocabulary import load_tokenizer
from ner_da.datamodules.tokenizer import SpecialPieces, WordTokenizer
from ner_da.errors import NerDaError

_HIGH_UNKNOWN_RATE = 0.01
Summary = dict[str, Any]


def main(args: list[str]) -> int:
    parser = argparse.ArgumentParser(
        prog="ner-da check",
        description="Count what data files hold and list their problems. A malformed line makes it fail.",
    )
    parser.add_argument(
        "files",
        nargs="+",
        metavar="FILE",
        help="A file, a folder, - for standard input, a corpus or CORPUS:SPLIT.",
    )
    parser.add_argument(
        "--json", action="store_true", help="Print an object, or a list of them for several files."
    )
    parser.add_argument(
        "--encoder", metavar="NAME", help="Count the tokens unknown to this hub model or folder."
    )
    add_reading_options(parser)
    namespace = parser.parse_args(args)
    tokenizer = _word_tokenizer(namespace.encoder) if namespace.encoder else None
    sets: dict[str, list[Example]] = {}
    summaries: dict[str, Summary] = {}
    for source in namespace.files:
        for name, examples, report in _read(source, reading_options(namespace)):
            sets[name], summaries[name] = examples, _summarise(name, examples, report)
            if tokenizer:
                _add_unknown_rate(summaries[name], examples, tokenizer)
    for first, second, count in find_overlaps(sets):
        overlap = (
            f"{second}: overlap with {first}, which has {count:,} of its {len(sets[second]):,} sentences."
        )
        summaries[second]["problems"].append(overlap)
    results = list(summaries.values())
    if namespace.json:
        print(json.dumps(results[0] if len(results) == 1 else results, indent=2))
    else:
        print("\n\n".join(map(_describe, results)))
    return int(any(summary["malformed"] for summary in results))


def _read(source: str, options: ReadOptions) -> Iterator[tuple[str, list[Example], Report]]:
    if named := as_corpus(source):
        corpus, split = named
        parts = {split: corpus.splits[split]} if split else corpus.files
        for name, part in parts.items():
            yield f"{corpus.name}:{name}", corpus.read(part), Report(formats={"corpus"})
        return
    examples: list[Example] = []
    report = Report(keep_going=True)
    try:
        for example in stream(source, options, report=report):
            examples.append(example)
    except NerDaError as error:
        # What was read before a fault that ends the reading is still worth showing.
        if not examples and not report.malformed:
            raise
        report.malformed.append(str(error))
    yield source_name(source), examples, report


def _summarise(name: str, examples: list[Example], report: Report) -> Summary:
    unlabeled = sum(not example.is_labeled for example in examples)
    problems = [*report.malformed, *report.notes, *find_problems(name, examples)]
    return {
        "file": name,
        "format": ", ".join(sorted(report.formats)),
        "sentences": len(examples),
        "unlabeled": unlabeled,
        "tokens": sum(len(example.starts) for example in examples),
        "entities": count_entities(examples),
        "malformed": len(report.malformed),
        "problems": problems if examples or problems else [f"{name}: no sentences."],
    }


def _word_tokenizer(encoder: str) -> WordTokenizer:
    backend, unknown = load_tokenizer(encoder)
    return WordTokenizer(backend, SpecialPieces([], [], padding=0, unknown=unknown, mask=unknown))


def _add_unknown_rate(summary: Summary, examples: list[Example], tokenizer: WordTokenizer) -> None:
    """Count the words with an unknown piece as training would see them, after its folding."""
    counts = Counter(word for example in examples for word in example.words)
    words = list(counts)
    pieces, lengths = tokenizer.encode(words)
    owners = np.repeat(np.arange(len(words)), lengths)[pieces == tokenizer.special.unknown]
    unknown = Counter({words[owner]: counts[words[owner]] for owner in owners})
    rate = summary["unknown_token_rate"] = unknown.total() / max(counts.total(), 1)
    if rate >= _HIGH_UNKNOWN_RATE:
        commonest = ", ".join(shown(word) for word, _ in unknown.most_common(5))
        summary["problems"].append(
            f"{summary['file']}: {rate:.1%} of the tokens are unknown to the encoder, most often "
            f"{commonest}. Consider an encoder made for this kind of text."
        )


def _describe(summary: Summary) -> str:
    entities, problems = summary["entities"], summary["problems"]
    unlabeled = f" ({summary['unlabeled']:,} without labels)" if summary["unlabeled"] else ""
    lines = [
        f"{summary['file']} ({summary['format'] or 'no rows'}): "
        f"{summary['sentences']:,} sentences{unlabeled}, {summary['tokens']:,} tokens, "
        f"{sum(entities.values()):,} entities"
    ]
    width = max(map(len, entities), default=0)
    lines += [f"  {name:<{width}} {count:>9,}" for name, count in entities.items()]
    if "unknown_token_rate" in summary:
        lines.append(f"Unknown to the encoder: {summary['unknown_token_rate']:.2%} of the tokens")
    lines += ["Problems:", *(f"  {problem}" for problem in problems)] if problems else ["No problems."]
    # File names and types come from the user's data, and must not drive the terminal.
    return "\n".join("".join(c if c.isprintable() else repr(c)[1:-1] for c in line) for line in lines)
