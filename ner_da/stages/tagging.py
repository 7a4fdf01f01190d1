"""The base of the stages that train a tagger on streams of examples."""

import copy
from collections.abc import Sequence
from dataclasses import replace
from os import PathLike
from typing import Any, Self

import torch
from torch import Tensor

from ner_da.data.example import Example, types_of
from ner_da.datamodules.batching import Batcher
from ner_da.datamodules.segments import training_segments
from ner_da.datamodules.streams import Stream, seed_for
from ner_da.errors import NerDaError
from ner_da.evaluation.metric import SpanF1
from ner_da.inference.tagger import Tagger
from ner_da.nn.batch import Batch
from ner_da.nn.network import Head
from ner_da.stages.state import MAIN, State, pseudo_label
from ner_da.stages.training import Loader, Step, Terms, TrainingStage

_GPU_PASS_WORDS = 16_000
_SENTENCE_WORDS = 24


class TaggerStage(TrainingStage):
    """A subclass gives `streams` and `loss`. All streams of a step go through one forward pass.

    Args:
        tagger: The tagger to train in place, when the stage is fitted alone.
        model: In a recipe, the name of the model to start from.
        output: In a recipe, the name to give the result; by default that of `model`.
        lr: The encoder's peak learning rate; by default one that suits its size, times `lr_scale`.
        lr_scale: Multiplies the default learning rate.
        head_lr: The peak learning rate of the head, the CRF and the stage's own layers.
    """

    sums_over_sentences = False
    """Whether the loss compares no sentences, so that splitting a step changes nothing."""

    tagger: Tagger

    def __init__(
        self,
        tagger: Tagger | None = None,
        model: str = MAIN,
        output: str | None = None,
        lr: float | None = None,
        lr_scale: float = 1.0,
        head_lr: float = 1e-3,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.check_range(0, lr=lr, lr_scale=lr_scale, head_lr=head_lr)
        self.input, self.output = model, output or model
        self.lr, self.lr_scale, self.head_lr = lr, lr_scale, head_lr
        self.metric = SpanF1()
        self._given = tagger
        if tagger is not None:
            self.tagger, self.network = tagger, tagger.network

    def streams(self) -> dict[str, Stream]:
        """What to train on. The first stream is the main one, by which epochs are counted."""
        raise NotImplementedError

    def loss(self, batch: Batch) -> Tensor | Terms:
        raise NotImplementedError

    def build(self) -> None:
        """Adds the stage's own layers, once the tagger has its types."""

    def vary(self, drawn: dict[str, Stream], step: int) -> dict[str, Stream]:
        """A step's streams just before they are packed, for stages that edit or add sentences."""
        return drawn

    def stream(
        self,
        examples: Sequence[Example],
        batch_size: int | None = None,
        complete: bool = True,
        **options: Any,
    ) -> Stream:
        """A stream of these examples as training segments, by default of the stage's `batch_size`.

        When the run keeps old types, `complete` has the tagger label them wherever the labels do not.
        """
        segments = training_segments(examples, self.tagger.tokenizer, self.tagger.max_pieces)
        if complete and self.state.keep_types and self.tagger.is_trained:
            segments = _with_old_types(segments, self.tagger, frozenset(self.tagger.types))
        size = self.batch_size if batch_size is None else batch_size
        if not self.sums_over_sentences and len(segments) >= 2 * len(examples) > 0:
            # Such a step cannot be split to bound its memory, so it takes fewer of a document's segments.
            size = min(size, size * _SENTENCE_WORDS * len(segments) // sum(len(e.starts) for e in segments))
        return Stream(segments, max(1, size), **options)

    def models_used(self) -> tuple[list[str], list[str]]:
        return [self.input], [self.output]

    def adopt(self, state: State) -> None:
        if self._given is None:
            name = type(self).__name__
            raise NerDaError(f'{name} needs a tagger when it is fitted alone: {name}(Tagger.load("…")).')
        # A stage that writes no model must leave the given one as it is.
        tagger = self._given if self.models_used()[1] else copy.deepcopy(self._given)
        state.start_from(tagger)
        state.models[self.input] = tagger
        self.state = state

    def take_tagger(self) -> Tagger:
        """The tagger to train. In a Pipeline it is a copy, so that other names keep their weights."""
        tagger = self.state.model(self.input)
        self.hand_on(self.state, copy.deepcopy(tagger) if self._is_in_pipeline else tagger)
        return self.state.models[self.output]

    def hand_on(self, state: State, tagger: Tagger) -> None:
        """Gives the stage's tagger its names in the state."""
        state.models[self.output] = tagger

    def prepare(self) -> int:
        self.tagger = self.take_tagger().to(self.state.device)
        self.tagger.precision = self.trainer.precision if self._is_in_pipeline else self.tagger.precision
        self.network = self.tagger.network
        self.active = {name: stream for name, stream in self.streams().items() if len(stream)}
        if not self.active:
            raise NerDaError(f"{type(self).__name__} has no sentence with any words to train on.")
        needed = {name for stream in self.active.values() for name in types_of(stream.examples)}
        if self.state.keep_types or not needed:
            needed.update(self.network.head.types)
        elif carried := frozenset(self.tagger.types).intersection(self.state.data.target_types) - needed:
            # The target wants these types, and only the tagger knows them.
            needed |= carried
            for stream in self.active.values():
                stream.examples = _with_old_types(stream.examples, self.tagger, carried)
        # New types start alike in every stage of a run, or models with them could not be averaged.
        torch.manual_seed(seed_for(self.state.seed, "types"))
        self.tagger.retype(sorted(needed))
        self.tagger.is_trained = True
        self.state.hide_other_types(self.tagger)
        layout = self.network.encoder.layout(self.state.device, is_training=True)
        self.batcher = Batcher(
            self.tagger.tokenizer,
            self.network.head.types,
            self.tagger.max_pieces,
            layout,
            self.global_rank,
            self.trainer.world_size,
        )
        if self.state.device.type != "cpu":
            self.batcher = replace(self.batcher, pass_words=_GPU_PASS_WORDS)
        self.build()
        self.tagger.release()
        return len(next(iter(self.active.values())))

    def parameter_groups(self) -> list[dict[str, Any]]:
        encoder = self.network.encoder
        in_encoder = {weight for name, weight in encoder.named_parameters() if name != "cases.weight"}
        rate = encoder.learning_rate * self.lr_scale if self.lr is None else self.lr
        trained = [parameter for parameter in self.parameters() if parameter.requires_grad]
        return [
            {"params": [p for p in trained if p in in_encoder], "lr": rate},
            {"params": [p for p in trained if p not in in_encoder], "lr": self.head_lr},
        ]

    def draw(self, step: int) -> Step:
        drawn = {name: stream.draw(step, self.seed(self.state, name)) for name, stream in self.active.items()}
        drawn = self.vary(drawn, step)
        self.sentences_seen += sum(map(len, drawn.values()))
        rng = self.rng(self.state, "batch", step)
        return self.batcher.passes(drawn, rng, self.accumulate, bounded=self.sums_over_sentences)

    def can_capture(self) -> bool:
        return super().can_capture() and self.batcher.layout == "rows"

    def on_train_end(self) -> None:
        self.tagger.release()
        super().on_train_end()

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        super().on_save_checkpoint(checkpoint)
        head = self.network.head
        checkpoint["tagger"] = (
            list(head.types),
            head.depth,
            sorted(self.tagger.hidden_types),
            self.tagger.max_pieces,
        )

    @classmethod
    def load_from_checkpoint(  # type: ignore[override]
        cls,
        checkpoint_path: str | PathLike[str],
        map_location: str | torch.device | None = None,
        tagger: Tagger | None = None,
        **settings: Any,
    ) -> Self:
        """A new stage, whose `tagger` is a copy of the given one with the checkpoint's types and weights."""
        if tagger is None:
            raise NerDaError(
                "A checkpoint holds no tokenizer. Give the encoder that the fit started from: "
                f'{cls.__name__}.load_from_checkpoint(path, tagger=Tagger.load("…")).'
            )
        checkpoint = torch.load(checkpoint_path, "cpu", weights_only=True, mmap=True)
        tagger = copy.deepcopy(tagger).to(map_location or tagger.device)
        types, depth, hidden, tagger.max_pieces = checkpoint["tagger"]
        tagger.network.head = Head(tagger.network.encoder.width, types, depth).to(tagger.device).eval()
        tagger.is_trained, tagger.hidden_types = True, frozenset(hidden)
        stage = cls(tagger, **settings)
        weights = checkpoint["state_dict"]
        try:
            stage.load_state_dict({name: weights[name] for name in weights if name.startswith("network.")})
        except RuntimeError as error:
            raise NerDaError(
                f"{checkpoint_path} was not fitted from {tagger}. Give its own encoder."
            ) from error
        return stage

    def val_dataloader(self) -> Loader:
        return self._share_of(self.state.data.val)

    def test_dataloader(self) -> Loader:
        return self._share_of(self.state.data.test)

    def _share_of(self, examples: list[Example]) -> Loader:
        return Loader(1, lambda: iter([tuple(examples[self.global_rank :: self.trainer.world_size])]))

    def validation_step(self, examples: Sequence[Example], index: int) -> None:
        if self.state.data.val and not self.trainer.sanity_checking:
            scores = self._log_scores("val", examples)
            if self.trainer.state.fn == "fit":
                self.record({"val_f1": scores["val/f1"]})

    def test_step(self, examples: Sequence[Example], index: int) -> None:
        self._log_scores("test", examples)

    def _log_scores(self, split: str, examples: Sequence[Example]) -> dict[str, float]:
        self.metric.reset()
        self.metric.update(self.state.judged(examples, self.tagger.predict(examples)), examples)
        self.tagger.release()
        scores = {f"{split}/{name}": float(value) for name, value in self.metric.compute().items()}
        self.log_dict(scores, batch_size=1, sync_dist=True, logger=False if self._is_in_pipeline else None)
        return scores


def _with_old_types(examples: Sequence[Example], tagger: Tagger, known: frozenset[str]) -> list[Example]:
    """Adds the tagger's entities of those `known` types that the labels leave open, so that they last."""
    open_places = [n for n, e in enumerate(examples) if e.annotated and not known <= e.annotated]
    completed = list(examples)
    for place, guess in zip(
        open_places, pseudo_label(tagger, [examples[n] for n in open_places]), strict=True
    ):
        gold = examples[place]
        annotated = gold.annotated or frozenset()
        added = [
            entity
            for entity in guess.entities
            if entity.label in known - annotated
            and not any(entity.start < other.end and other.start < entity.end for other in gold.entities)
        ]
        entities = tuple(sorted([*gold.entities, *added], key=lambda entity: entity.start))
        completed[place] = replace(gold, entities=entities, annotated=annotated | known)
    return completed
