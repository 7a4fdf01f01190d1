"""DAML's adaptation per sentence: a few steps on its nearest labelled sentences, then the prediction."""

import copy
from collections.abc import Iterable, Sequence
from os import PathLike
from typing import Literal

import torch
from torch import Tensor

from ner_da.data.example import Example, Examples, types_of
from ner_da.data.readers import ReadOptions
from ner_da.datamodules.batching import Batcher
from ner_da.datamodules.domains import stream_all
from ner_da.datamodules.segments import training_segments
from ner_da.errors import NerDaError, log
from ner_da.evaluation.scores import comparable, score
from ner_da.inference.tagger import Tagger
from ner_da.nn.distributed import shared_map
from ner_da.nn.inner import InnerOptimizer, chosen_parameters
from ner_da.nn.meta import Learner, without_cudnn
from ner_da.stages.base import Stage
from ner_da.stages.episodes import pack
from ner_da.stages.state import MAIN, State


class SentenceAdapter(Stage):
    """Scores the main model with adaptation per sentence, as `adapted` in the stage's record.

    The model stays as it is, so the run's `test` score is still what `predict` gives. Put the stage last.

    Args:
        data: The labelled sets to find neighbours in. They are saved as the set `support`.
        split: What to score. Choose the settings on `val`.
        neighbours: Sentences to adapt on.
        steps: AdamW steps on them.
        lr: The encoder's rate; by default 0.2 times the one that suits its size.
        head_lr: The head's and the CRF's.
        adapt: Shell patterns for the parameters to change, such as `head.*`.
    """

    def __init__(
        self,
        data: str | list[str] | None = None,
        split: Literal["val", "test"] = "test",
        neighbours: int = 8,
        steps: int = 1,
        lr: float | None = None,
        head_lr: float = 2e-4,
        adapt: str | list[str] = "*",
    ) -> None:
        self.check_range(1, neighbours=neighbours, steps=steps)
        self.check_range(0, lr=lr, head_lr=head_lr)
        self.data = [data] if isinstance(data, str) else data or ["labeled", "generated.labeled"]
        self.split, self.neighbours, self.steps = split, neighbours, steps
        self.lr, self.head_lr, self.adapt = lr, head_lr, adapt

    def models_used(self) -> tuple[list[str], list[str]]:
        return [MAIN], []

    def check(self, state: State) -> None:
        chosen_parameters(state.model(MAIN).network, self.adapt)

    def sets_used(self) -> tuple[list[str], list[str]]:
        return self.data, []

    def skip_reason(self, state: State) -> str | None:
        if not state.examples(*self.data):
            return "there are no target labels to adapt on"
        if not getattr(state.data, self.split):
            return f"there is no {self.split} data to score"
        return None if state.model(MAIN).is_trained else "it needs a trained tagger"

    def run(self, state: State) -> None:
        gold, support = getattr(state.data, self.split), state.examples(*self.data)
        tagger = state.model(MAIN).to(state.device)
        predicted = shared_map(lambda texts: self.predict(tagger, support, texts), gold)
        adapted = score(gold, comparable(gold, predicted, state.data.type_map))
        state.sets["support"] = support
        state.notes["summary"] = {"split": self.split, "adapted": adapted}
        log.info(
            f"With adaptation per sentence, {self.split} F1 is {100 * adapted['f1']:.1f}. "
            "The saved model and its scores are without it."
        )

    @torch.inference_mode(False)
    @torch.enable_grad()
    def predict(
        self,
        tagger: Tagger,
        support: Sequence[Example] | str | PathLike[str],
        texts: Iterable[str | Example],
    ) -> Examples:
        """Tags each text with a copy of the tagger, adapted without dropout to its neighbours.

        Args:
            support: Labelled examples, or a file of them.
        """
        tagger = copy.deepcopy(tagger)
        tagger.precision = "32-true"  # Half precision would round the steps away.
        plain = tagger.predict([texts] if isinstance(texts, str | Example) else texts)
        pool = _labeled_segments(tagger, support)
        keys = tagger.embed(pool)
        centre = keys.mean(0)  # Sentence vectors share a large part, which would drown their differences.
        keys = torch.nn.functional.normalize(keys - centre)
        network = tagger.network.eval()
        lr = 0.2 * network.encoder.learning_rate if self.lr is None else self.lr
        inner = InnerOptimizer(chosen_parameters(network, self.adapt), "adamw", lr, self.head_lr, clip=1.0)
        learner = Learner(network, inner, self.steps)
        layout = network.encoder.layout(tagger.device, is_training=True)
        batcher = Batcher(tagger.tokenizer, network.head.types, tagger.max_pieces, layout)

        def adapted(example: Example) -> Example:
            closeness: Tensor = keys @ (tagger.embed([example])[0] - centre)
            nearest = closeness.topk(min(self.neighbours, len(pool))).indices.tolist()
            with without_cudnn(), learner.adapted(pack(batcher, [pool[n] for n in nearest])):
                return tagger.predict(example)

        return Examples(adapted(example) if example.starts else example for example in plain)


def _labeled_segments(tagger: Tagger, support: Sequence[Example] | str | PathLike[str]) -> list[Example]:
    examples = [e for e in stream_all(support, "train", ReadOptions(), labeled=None) if e.is_labeled]
    segments = training_segments(examples, tagger.tokenizer, tagger.max_pieces)
    if not segments:
        raise NerDaError("There are no labelled sentences to adapt on. Give the target's labelled data.")
    if unknown := sorted(set(types_of(segments)).difference(tagger.network.head.types)):
        raise NerDaError(
            f"The sentences to adapt on have types that the tagger lacks: {', '.join(unknown)}. "
            "Give the data that it was fitted on."
        )
    return segments
