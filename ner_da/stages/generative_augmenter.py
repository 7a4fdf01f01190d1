"""DAML 3.3: new labelled sentences from a language model."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ner_da.data.example import Example, fold
from ner_da.datamodules.language import language_of
from ner_da.datamodules.streams import Stream
from ner_da.errors import log
from ner_da.inference.tagger import Tagger
from ner_da.nn.distributed import shared_map
from ner_da.stages.generator import DEFAULT_GENERATORS, LSTM, Generator, load_causal, padded
from ner_da.stages.sample_filter import FIXES, SampleFilter
from ner_da.stages.state import State
from ner_da.stages.training import Step, TrainingStage

# Tokens in a training pass, padding included, and rows in a batch of samples.
_PASS_TOKENS = {"cpu": 384, "other": 8_192}
_SAMPLE_ROWS = {"cpu": 128, "other": 512}
_MIN_SAMPLES = 16


class GenerativeAugmenter(TrainingStage):
    """Fine-tunes a language model on linearised sentences, and samples more. Set X gives `generated.X`.

    Args:
        tagger: The judge, when the stage is fitted alone.
        generator: A causal language model's hub name or folder, or "lstm". By default a GPT-2 for English
            or Chinese, and the LSTM for other languages.
        data: The sets to augment, such as `labeled`, `source` or both. Each source is augmented separately.
        ratio: New sentences for each sentence of a set.
        max_sentences: The most new sentences for one set.
        judge: In a recipe, the name of a model. Samples whose labels it contradicts are dropped.
        output: What the new sets' names start with.
        lr: The peak learning rate; by default 3e-4, or 3e-3 for the LSTM.
        token_lr: The rate of the tags' embeddings in a pretrained model.
        epochs: Passes over the sets; by default 5, or 30 for the LSTM.
        batch_size: Sentences in a step, over all devices.
        plain_weight: The weight of the loss on the same sentences without tags: 1 / λ of Eq. 3.
        new_pieces: How many word pieces it may write beyond those of the sets; null allows all.
        temperature: Below 1, samples are better labelled and less varied.
        top_k: Sample each token from this many of the likeliest; null takes all.
        attempts: Give up after this many samples for each sentence wanted.
        sample_rows: Samples drawn together, which bounds memory; by default 128 on a CPU, 512 on a GPU.
        skip_if_trained: Do nothing if a trained first model stands in for the source stage.
    """

    def __init__(
        self,
        tagger: Tagger | None = None,
        generator: str | None = None,
        data: str | list[str] = "labeled",
        ratio: float = 0.5,
        max_sentences: int = 2000,
        judge: str | None = None,
        output: str = "generated",
        lr: float | None = None,
        token_lr: float = 2e-2,
        epochs: float | None = None,
        batch_size: int = 16,
        plain_weight: float = 0.0,
        new_pieces: int | None = 10_000,
        temperature: float = 0.9,
        top_k: int | None = 50,
        attempts: int = 10,
        sample_rows: int | None = None,
        skip_if_trained: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(batch_size=batch_size, **kwargs)
        self.check_range(0, ratio=ratio, max_sentences=max_sentences, lr=lr, token_lr=token_lr, epochs=epochs)
        self.check_range(0, plain_weight=plain_weight, new_pieces=new_pieces)
        self.check_range(1, top_k=top_k, attempts=attempts, sample_rows=sample_rows)
        self.check_range(0.05, temperature=temperature)
        self._given, self._given_epochs, self.generator_name, self.lr = tagger, epochs, generator, lr
        self.token_lr = token_lr
        self.data, self.output = [data] if isinstance(data, str) else data, output
        self.ratio, self.max_sentences, self.judge, self.attempts = ratio, max_sentences, judge, attempts
        self.plain_weight, self.new_pieces, self.sample_rows = plain_weight, new_pieces, sample_rows
        self.temperature, self.top_k, self.skip_if_trained = temperature, top_k, skip_if_trained

    def models_used(self) -> tuple[list[str], list[str]]:
        return [self.judge] if self.judge else [], []

    def _sets(self, state: State) -> dict[str, list[Example]]:
        parts = {key: part for name in self.data for key, part in state.parts(name).items()}
        parts = {key: [e for e in part if e.is_labeled and e.starts] for key, part in parts.items()}
        return {key: part for key, part in parts.items() if any(example.entities for example in part)}

    def _name(self, state: State) -> str:
        return self.generator_name or DEFAULT_GENERATORS.get(language_of(state.examples(*self.data)), LSTM)

    def sets_used(self) -> tuple[list[str], list[str]]:
        return self.data, [self.output]

    def skip_reason(self, state: State) -> str | None:
        if reason := self.stood_in_for(state, self.skip_if_trained):
            return reason
        if not (self.ratio and self.max_sentences):
            return "it is asked for no sentences"
        if not self._sets(state):
            return f"there are no sentences with entities in {' or '.join(map(repr, self.data))}"
        return None

    def check(self, state: State) -> None:
        if not self.skip_reason(state) and (name := self._name(state)) != LSTM:
            load_causal(name)

    def prepare(self) -> int:
        self.sets, self._used = self._sets(self.state), self._name(self.state)
        log.info(f"The generator is {self._used}.")
        self.generator = Generator(self._used, self.sets, self.new_pieces, self.state.device)
        self._order = Stream(self.generator.sequences, self.batch_size)  # type: ignore[arg-type]
        default_epochs = 30 if self._used == LSTM else 5
        self.epochs = default_epochs if self._given_epochs is None else self._given_epochs
        return len(self.generator.sequences)

    def parameter_groups(self) -> list[dict[str, Any]]:
        default = 3e-3 if self._used == LSTM else 3e-4
        return self.generator.parameter_groups(default if self.lr is None else self.lr, self.token_lr)

    def draw(self, step: int) -> Step:
        places = self._order.indices(step, self.seed(self.state, "order"))
        tagged = [self.generator.sequences[place] for place in places]
        self.sentences_seen += len(tagged)
        plain = list(map(self.generator.without_tags, tagged))
        passes = self._passes(tagged, 1.0) + (
            self._passes(plain, self.plain_weight) if self.plain_weight else ()
        )
        # A process without a sentence still needs gradients to average.
        return passes or ((padded(tagged[:1]), 0.0),)

    def _passes(self, sequences: list[list[int]], weight: float) -> Step:
        """This process's share, in batches of similar length, weighted to give a mean over all tokens."""
        world = self.trainer.world_size
        weight *= world / sum(len(sequence) - 1 for sequence in sequences)
        mine = sorted(sequences, key=len, reverse=True)[self.global_rank :: world]
        limit = _PASS_TOKENS.get(self.device.type, _PASS_TOKENS["other"])
        most, passes = math.ceil(len(mine) / self.accumulate), []
        while mine:
            rows = min(most, max(1, limit // len(mine[0])))
            passes.append((padded(mine[:rows]), weight))
            mine = mine[rows:]
        return tuple(passes)

    def loss(self, batch: Tensor) -> Tensor:
        return self.generator(batch)

    def finish(self) -> None:
        judge = self._given or self.state.models.get(self.judge or "")
        if judge is not None and not judge.is_trained:
            log.warning(f"The judge {self.judge!r} has not been trained, so no sample's labels are checked.")
            judge = None
        known = {fold(example.text) for examples in self.state.sets.values() for example in examples}
        counts = {}
        for key, examples in self.sets.items():
            wanted = min(math.ceil(self.ratio * len(examples)), self.max_sentences)
            found = self._collect(key, wanted, SampleFilter(self.state, known, judge))
            kept = self.state.sets[f"{self.output}.{key}"] = found.kept[:wanted]
            dropped = {
                **{fault: found.dropped[fault] for fault in FIXES},
                "spare": len(found.kept) - len(kept),
            }
            counts[key] = {"wanted": wanted, "sampled": found.sampled, "kept": len(kept), "dropped": dropped}
            _report(key, counts[key])
        self.state.notes["summary"] = {"generator": self._used, "samples": counts}

    def _collect(self, key: str, wanted: int, found: SampleFilter) -> SampleFilter:
        """Samples in rounds, each as large as the yield so far calls for."""
        limit = self.attempts * wanted
        while len(found.kept) < wanted and found.sampled < limit:
            needed = math.ceil(1.2 * (wanted - len(found.kept)) * (found.sampled + 1) / (len(found.kept) + 1))
            count = min(max(needed, _MIN_SAMPLES), limit - found.sampled)
            found.add(self.sample(key, count, found.sampled))
        return found

    def sample(self, key: str, count: int, seed: int = 0) -> list[Example | str]:
        """Unfiltered sentences like those of a set, the same on any number of processes.

        A string stands for a sample that is "unfinished" or "garbled".
        """
        rows = self.sample_rows or _SAMPLE_ROWS.get(self.device.type, _SAMPLE_ROWS["other"])
        sizes = [len(part) for part in np.array_split(np.arange(count), math.ceil(count / rows))]
        options = {"temperature": self.temperature, "top_k": self.top_k}

        def batches(numbers: Sequence[int]) -> list[list[Example | str]]:
            seeds = [self.seed(self.state, "sample", key, seed, number) for number in numbers]
            return [
                self.generator.sample(key, sizes[n], s, **options)
                for n, s in zip(numbers, seeds, strict=True)
            ]

        with torch.autocast(self.device.type, enabled=False):
            return [sample for batch in shared_map(batches, range(len(sizes))) for sample in batch]


def _report(key: str, counts: dict[str, Any]) -> None:
    dropped = counts["dropped"]
    reasons = ", ".join(f"{fault} {number:,}" for fault, number in dropped.items() if number) or "none"
    line = f"Kept {counts['kept']:,} of {counts['sampled']:,} samples for {key}; dropped: {reasons}."
    if counts["kept"] == counts["wanted"]:
        log.info(line)
    else:
        fix = FIXES[max(FIXES, key=dropped.get)]
        log.warning(f"{line} To reach {counts['wanted']:,}, {fix}, or raise its attempts.")
