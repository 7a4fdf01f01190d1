"""Times the whole `ner-da fit` command on CoNLL-2003's training set and on multiples of it.

    python benchmarks/scaling.py [--scales 1 10] [--encoder NAME] [--profile FOLDER]

Each fit is one epoch, in a process of its own. The default encoder has one narrow layer, so that reading,
tokenising and batching show. The table is Markdown, on standard output. Linux and macOS only.
"""

import argparse
import json
import multiprocessing
import os
import random
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from ner_da import Example
from ner_da.data.corpora import load_corpus
from ner_da.data.example import fold
from ner_da.data.writers import write

_VOCABULARY = "google-bert/bert-base-cased"
_RSS_UNIT = 1 if sys.platform == "darwin" else 1024


def multiplied(sentences: list[Example], scale: int) -> Iterator[Example]:
    """Each sentence `scale` times, led by a word of the corpus that makes it differ from all others."""
    rng, seen = random.Random(0), set()
    vocabulary = sorted({word for sentence in sentences for word in sentence.words})
    for sentence in sentences * scale:
        while (key := fold((opening := rng.choice(vocabulary)) + sentence.text)) in seen:
            pass
        seen.add(key)
        spans = [(first + 1, last + 1, label) for first, last, label in sentence.word_spans()]
        yield Example.from_words([opening, *sentence.words], spans)


def write_inputs(folder: Path, scales: list[int], needs_encoder: bool) -> None:
    sentences = load_corpus("conll2003", "train")
    for scale in scales:
        with (folder / f"{scale}.conll").open("w", encoding="utf-8") as file:
            write(multiplied(sentences, scale), file, "columns")
    if needs_encoder:
        from transformers import AutoTokenizer, BertConfig, BertModel

        tokenizer = AutoTokenizer.from_pretrained(_VOCABULARY)
        sizes = {"hidden_size": 16, "intermediate_size": 32, "num_hidden_layers": 1, "num_attention_heads": 1}
        BertModel(BertConfig(vocab_size=len(tokenizer), **sizes)).save_pretrained(folder / "encoder")
        tokenizer.save_pretrained(folder / "encoder")


def measure(data: Path, encoder: str, profile: Path | None) -> dict[str, float]:
    run = data.with_suffix(".run")
    profiler = ["-m", "cProfile", "-o", str(profile / f"{data.stem}.prof")] if profile else []
    command = [sys.executable, *profiler, "-m", "ner_da", "fit", "--config", "finetune", "--encoder", encoder]
    command += ["--data.source", str(data), "--trainer.max_epochs", "1", "--output_dir", str(run)]
    started = time.perf_counter()
    with subprocess.Popen(command, stdout=sys.stderr) as process:
        _, status, usage = os.wait4(process.pid, 0)
    seconds = time.perf_counter() - started
    if status:
        sys.exit(f"The fit on {data.name} failed; its message is above.")
    (stage,) = json.loads((run / "metrics.json").read_text())["stages"]
    return {
        "sentences trained on": stage["sentences"],
        "seconds": seconds,
        "CPU seconds": usage.ru_utime + usage.ru_stime,
        "seconds in the stage": stage["seconds"],
        "peak MB": usage.ru_maxrss * _RSS_UNIT / 1e6,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--scales", nargs="+", type=int, default=[1, 10], help="Multiples of the corpus.")
    parser.add_argument("--encoder", help=f"Default: a random one, with the vocabulary of {_VOCABULARY}.")
    parser.add_argument("--profile", type=Path, metavar="FOLDER", help="Write cProfile's SCALE.prof there.")
    options = parser.parse_args()
    scales = sorted(set(options.scales))
    if options.profile:
        options.profile.mkdir(parents=True)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        # A child's peak memory starts from its parent's, so this process stays small.
        with multiprocessing.Pool(1) as pool:
            pool.apply(write_inputs, (folder, scales, options.encoder is None))
        encoder = options.encoder or str(folder / "encoder")
        rows = [measure(folder / f"{scale}.conll", encoder, options.profile) for scale in scales]
    print(f"| size | {' | '.join(rows[0])} |")
    print("| --- " * (len(rows[0]) + 1) + "|")
    for scale, row in zip(scales, rows, strict=True):
        cells = (f"{value:,.0f} ({value / rows[0][key]:.1f}x)" for key, value in row.items())
        print(f"| {scale}x | {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
