"""Measures DAML's parts: an episode's cost, the speed of sampling, and the quality of the samples.

    python benchmarks/daml.py episodes [--encoder NAME]
    python benchmarks/daml.py samples [--generator NAME] [--corpus NAME] [--judge NAME] [--show 50]

Each prints JSON. With one thread, time is the process's CPU time, which other load hardly changes.
"""

import argparse
import json
import logging
import time
from collections import Counter

import torch
import yaml
from pytorch_lightning import Callback, Trainer

from ner_da import CrossDomainDataModule, FineTuner, GenerativeAugmenter, MAMLMetaLearner, Tagger
from ner_da.augment.linearize import linearize
from ner_da.data.example import fold
from ner_da.errors import log
from ner_da.evaluation.scores import score
from ner_da.nn.precision import best_precision, default_device
from ner_da.stages.generator_vocabulary import END

DEVICE = default_device()
ON_GPU = DEVICE.type == "cuda"


def now() -> float:
    if ON_GPU:
        torch.cuda.synchronize()
    return time.process_time() if torch.get_num_threads() == 1 and not ON_GPU else time.perf_counter()


class Clock(Callback):
    def __init__(self) -> None:
        self.ticks: list[float] = []

    def on_train_batch_end(self, *_: object) -> None:
        self.ticks.append(now())


def fit(stage, data, options: argparse.Namespace) -> float:
    """Seconds a step, over the last two thirds of them."""
    clock = Clock()
    quiet = dict.fromkeys(
        ["logger", "enable_checkpointing", "enable_progress_bar", "enable_model_summary"], False
    )
    trainer = Trainer(devices=1, precision=options.precision, callbacks=[clock], limit_val_batches=0, **quiet)
    trainer.fit(stage, data)
    ticks = clock.ticks[len(clock.ticks) // 3 :]
    return (ticks[-1] - ticks[0]) / (len(ticks) - 1)


def episodes(options: argparse.Namespace) -> dict:
    """An episode of 2 tasks, each a support and a query batch, against 4 plain steps of the same size."""
    data = CrossDomainDataModule(source=options.corpus, max_source=2000)
    steps, size = (120 if ON_GPU else 12), 16
    plain = 4 * fit(FineTuner(Tagger.load(options.encoder), steps=4 * steps, batch_size=size), data, options)
    result = {"seconds for 4 plain steps": plain}
    for method, share in (("first_order", 1), ("reptile", 1), ("second_order", 2)):
        stage = MAMLMetaLearner(
            Tagger.load(options.encoder), method=method, steps=steps // share, batch_size=size
        )
        result[f"{method} / plain"] = fit(stage, data, options) / plain
    return result


def samples(options: argparse.Namespace) -> dict:
    data = CrossDomainDataModule(target=options.corpus, budget=200)
    settings = {"max_sentences": 1, "attempts": 1, **yaml.safe_load(options.settings)}
    stage = GenerativeAugmenter(generator=options.generator, **settings)
    log.setLevel(logging.ERROR)  # The fit's one sample is not meant to be kept.
    result = {"seconds of training": fit(stage, data, options) * stage.total_steps}
    stage.to(DEVICE)
    rows: list[int] = []
    hook = stage.generator.model.register_forward_hook(
        lambda _, __, output: rows.append(len(output["logits"]))
    )
    started = now()
    drawn = stage.sample("labeled", options.count, seed=1)
    seconds = now() - started
    hook.remove()
    read = [sample for sample in drawn if not isinstance(sample, str)]
    known = {fold(example.text) for example in stage.sets["labeled"]}
    new = list({fold(e.text): e for e in read if fold(e.text) not in known}.values())
    names = {entity.text for example in stage.sets["labeled"] for entity in example.entities}
    mentions = [entity.text for example in new for entity in example.entities]
    result |= {
        "samples a second": len(drawn) / seconds,
        "unreadable": Counter(sample for sample in drawn if isinstance(sample, str)),
        "share of new sentences": len(new) / len(drawn),
        "share of new mentions": sum(text not in names for text in mentions) / max(len(mentions), 1),
    }
    if options.judge:
        judge = Tagger.load(options.judge)
        for name, examples in (("all samples", read), ("new samples", new)):
            result[f"judge's F1 on {name}"] = score(examples, judge.predict(examples))["f1"]
    if options.singly and options.generator != "lstm":
        result["tokens a second / generate's"] = sum(rows) / seconds / generate_rate(stage, options.singly)
    return result | {"samples": [" ".join(map(str, linearize(example))) for example in read[: options.show]]}


def generate_rate(stage: GenerativeAugmenter, count: int) -> float:
    """Tokens a second from `generate`, a sentence at a time, with the same model and no constraints."""
    generator = stage.generator
    opening = torch.tensor([[generator.openings["labeled"]]], device=DEVICE)
    settings = {
        "top_k": stage.top_k,
        "temperature": stage.temperature,
        "max_new_tokens": generator.max_tokens,
    }
    ends = {"eos_token_id": END, "pad_token_id": END}
    torch.manual_seed(0)
    started = now()
    outputs = [generator.model.generate(opening, do_sample=True, **settings, **ends) for _ in range(count)]
    return sum(output.shape[1] - 1 for output in outputs) / (now() - started)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("task", choices=["episodes", "samples"])
    parser.add_argument("--corpus", default="conll2003")
    parser.add_argument("--precision", default=best_precision(DEVICE))
    parser.add_argument("--encoder", default="sentence-transformers/all-MiniLM-L6-v2")
    parser.add_argument("--generator", default="openai-community/gpt2")
    parser.add_argument("--settings", default="{}", help="GenerativeAugmenter's, as YAML")
    parser.add_argument("--judge", default="dslim/bert-base-NER", help="a tagger, or '' for none")
    parser.add_argument("--count", type=int, default=256, help="samples to draw")
    parser.add_argument("--singly", type=int, default=12, help="sentences to time `generate` on")
    parser.add_argument("--show", type=int, default=0, help="samples to print")
    arguments = parser.parse_args()
    measured = {"episodes": episodes, "samples": samples}[arguments.task](arguments)
    print(json.dumps(measured, indent=2, ensure_ascii=False))
