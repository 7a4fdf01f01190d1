"""Plain supervised training."""

from dataclasses import replace
from typing import Any

from torch import Tensor

from ner_da.data.example import types_of
from ner_da.datamodules.streams import Stream
from ner_da.inference.tagger import Tagger
from ner_da.nn.batch import Batch
from ner_da.stages.state import State
from ner_da.stages.tagging import TaggerStage


class FineTuner(TaggerStage):
    """Trains the tagger on labelled examples with the CRF loss.

    Args:
        tagger: The tagger to train in place, when the stage is fitted alone.
        data: The set to train on, or several to pool. By default `labeled` or, without any, `source`.
        skip_if_trained: Let a trained first model, given as the encoder, stand in for this stage.
        requires: Run only if there is a set of this name, such as `heldout`.
        keep_as: A second name for the result, under which it stays when later stages train on.
        keep_input_as: A name under which the model that it started from stays.
        mask_share: The share of word pieces hidden from the encoder, as a regulariser.
        swap_share: The share of entities replaced, at each step, by others of their type from the same data.
    """

    is_graph_safe = True
    sums_over_sentences = True

    def __init__(
        self,
        tagger: Tagger | None = None,
        data: str | list[str] | None = None,
        skip_if_trained: bool = False,
        requires: str | None = None,
        keep_as: str | None = None,
        keep_input_as: str | None = None,
        mask_share: float = 0.0,
        swap_share: float = 0.0,
        **kwargs: Any,
    ) -> None:
        super().__init__(tagger, **kwargs)
        self.check_range(0, 1, mask_share=mask_share, swap_share=swap_share)
        self.data, self.skip_if_trained = [data] if isinstance(data, str) else data, skip_if_trained
        self.requires, self.keep_as, self.keep_input_as = requires, keep_as, keep_input_as
        self.mask_share, self.swap_share = mask_share, swap_share

    def models_used(self) -> tuple[list[str], list[str]]:
        return [self.input], [self.output, *filter(None, [self.keep_as, self.keep_input_as])]

    def hand_on(self, state: State, tagger: Tagger) -> None:
        before = state.model(self.input)
        super().hand_on(state, tagger)
        for name, kept in ((self.keep_as, tagger), (self.keep_input_as, before)):
            if name:
                state.models[name] = kept

    def set_names(self, state: State) -> list[str]:
        return self.data or ["labeled" if state.parts("labeled") else "source"]

    def sets_used(self) -> tuple[list[str], list[str]]:
        return [*(self.data or []), *filter(None, [self.requires])], []

    def skip_reason(self, state: State) -> str | None:
        if reason := self.stood_in_for(state, self.skip_if_trained) or self.lacks(state, self.requires):
            return reason
        if not any(example.entities for example in state.examples(*self.set_names(state))):
            return f"there are no labelled entities in {' or '.join(map(repr, self.set_names(state)))}"
        return None

    def streams(self) -> dict[str, Stream]:
        examples = self.state.examples(*self.set_names(self.state))
        streams = {"train": self.stream(examples, mask_share=self.mask_share, swap_share=self.swap_share)}
        old_types = frozenset(self.tagger.types).difference(types_of(examples))
        if self.state.keep_types and old_types:
            # The target's text may never show an old type, so the source keeps them in practice.
            rehearsed = [
                replace(e, entities=tuple(x for x in e.entities if x.label in old_types), annotated=known)
                for e in self.state.examples("source")
                if (known := old_types & (e.annotated or old_types))
            ]
            streams["rehearsed"] = self.stream(rehearsed, self.batch_size // 4, complete=False)
        return streams

    def loss(self, batch: Batch) -> Tensor:
        return self.network.crf_loss(batch, self.network(batch).emissions, "train", "rehearsed")
