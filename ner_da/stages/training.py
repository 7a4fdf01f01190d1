"""The base of every stage that trains. It alone owns the optimiser, the schedule and the fast step."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import reduce
from operator import add
from typing import Any

import torch
from pytorch_lightning import LightningModule
from torch import Tensor

from ner_da.errors import NerDaError
from ner_da.nn.batch import to_device
from ner_da.nn.heap import keep_freed_memory
from ner_da.nn.precision import PRECISIONS
from ner_da.stages.base import Stage, lone_state
from ner_da.stages.graphs import GraphedStep
from ner_da.stages.optimizer import ClippedAdamW
from ner_da.stages.state import State

Step = tuple[tuple[Any, float], ...]
"""The batches of one optimiser step, each with its weight."""

Terms = Mapping[str, Tensor]

_LIGHTNING_DEFAULT_EPOCHS = 1000
_MIN_GRAPHED_STEPS = 20


class Loader:
    """A sized iterable that Lightning leaves alone: it adds no sampler, and so no padding under DDP."""

    def __init__(self, length: int, items: Callable[[], Iterator[Any]]) -> None:
        self.length, self.items = length, items

    def __len__(self) -> int:
        return self.length

    def __iter__(self) -> Iterator[Any]:
        return self.items()


class TrainingStage(Stage, LightningModule):
    """A subclass gives `prepare`, `parameter_groups`, `draw` and `loss`, and perhaps `finish`.

    Every random choice of a step follows from the seed and the step's number, so a resumed run equals an
    unbroken one. A class whose step has fixed shapes and reads nothing from the device may set
    `is_graph_safe = True`; subclasses do not inherit that.

    Args:
        steps: Optimiser steps. If not given, `epochs` decides, within `min_steps` and `max_steps`.
        epochs: Passes over the stage's main data.
        min_steps: The fewest steps that `epochs` may come to.
        max_steps: The most steps that `epochs` may come to.
        batch_size: Sentences of the main data in a step, over all devices.
        warmup: The share of steps over which the learning rate rises; it then falls linearly to 0.
        weight_decay: AdamW's decoupled decay.
        clip: The largest gradient norm; 0 turns clipping off.
        accumulate: Split each step into this many forward passes, to save memory.
        cuda_graphs: On one GPU, replay steps as CUDA graphs. Not yet tried on a GPU.
    """

    state: State

    def __init__(
        self,
        steps: int | None = None,
        epochs: float = 3.0,
        min_steps: int = 100,
        max_steps: int = 3000,
        batch_size: int = 32,
        warmup: float = 0.1,
        weight_decay: float = 0.01,
        clip: float = 1.0,
        accumulate: int = 1,
        cuda_graphs: bool = False,
    ) -> None:
        super().__init__()
        self.check_range(1, steps=steps, min_steps=min_steps, max_steps=max_steps)
        self.check_range(1, batch_size=batch_size, accumulate=accumulate)
        self.check_range(0, epochs=epochs, weight_decay=weight_decay, clip=clip)
        self.check_range(0, 1, warmup=warmup)
        self.steps, self.epochs, self.min_steps, self.max_steps = steps, epochs, min_steps, max_steps
        self.batch_size, self.warmup, self.weight_decay = batch_size, warmup, weight_decay
        self.clip, self.accumulate, self.cuda_graphs = clip, accumulate, cuda_graphs
        self.automatic_optimization = False
        self.sentences_seen = 0
        self._is_in_pipeline = False

    def prepare(self) -> int:
        """Builds modules and data from `self.state`. Returns the size of the main data."""
        raise NotImplementedError

    def parameter_groups(self) -> list[dict[str, Any]]:
        """The `params` to train, in groups with their peak `lr`."""
        raise NotImplementedError

    def draw(self, step: int) -> Step:
        """The step's batches, on the host. Adds their sentences to `sentences_seen`."""
        raise NotImplementedError

    def loss(self, batch: Any) -> Tensor | Terms:
        """The loss of a batch, or its named terms, which are summed."""
        raise NotImplementedError

    def finish(self) -> None:
        """Writes products to `self.state` once training is over."""

    def compute_gradients(self, step: Step) -> Terms:
        """Leaves the step's gradients, times `optimizer.loss_scale`, in `.grad`. Returns terms to log."""
        totals: dict[str, Tensor] = {}
        for batch, weight in step:
            with self.autocast():
                loss = self.loss(batch)
            parts = {} if isinstance(loss, Tensor) else loss
            terms = {"loss": loss if isinstance(loss, Tensor) else reduce(add, parts.values()), **parts}
            (terms["loss"] * weight * self.optimizer.loss_scale).backward()
            totals = {name: totals.get(name, 0) + weight * term.detach() for name, term in terms.items()}
        return totals

    def after_update(self) -> None:
        """Runs inside the step, after the weights have changed."""

    def autocast(self) -> torch.autocast:
        """The Trainer's mixed precision, without the cache of cast weights, which would outlive a step."""
        is_mixed = self.compute_dtype != torch.float32
        return torch.autocast(
            self.device.type, self.compute_dtype if is_mixed else None, is_mixed, cache_enabled=False
        )

    def run(self, state: State) -> None:
        if state.fit is None:
            raise NerDaError(f"{type(self).__name__} trains: use Trainer().fit(stage, data), or a Pipeline.")
        self._own_attributes = {*vars(self), *self._modules}
        self.state, self._is_in_pipeline = state, True
        try:
            state.fit(self)
        finally:
            self._is_in_pipeline = False

    def let_go(self) -> None:
        for name in {*vars(self), *self._modules} - getattr(
            self, "_own_attributes", {*vars(self), *self._modules}
        ):
            delattr(self, name)
        self.trainer = None

    def adopt(self, state: State) -> None:
        """Takes the state of a stage that is fitted alone."""
        self.state = state

    def setup(self, stage: str) -> None:
        if not self._is_in_pipeline:
            state = lone_state(self.trainer.datamodule)  # type: ignore[attr-defined]
            if stage != "fit" and hasattr(self, "state"):
                state.notes = self.state.notes  # Testing should not erase the curves of the fit.
            self.adopt(state)
        self.state.device = self.trainer.strategy.root_device
        if stage != "fit":
            return
        if self.trainer.precision not in PRECISIONS:
            raise NerDaError(f"Precision {self.trainer.precision} cannot train. Use {', '.join(PRECISIONS)}.")
        self.compute_dtype = PRECISIONS[self.trainer.precision]
        if not self._is_in_pipeline:
            self.require_work(self.state)
        self.sentences_seen = 0
        torch.manual_seed(self.seed(self.state, "prepare"))
        self._plan_length(self.prepare())
        self.train()

    def _plan_length(self, size: int) -> None:
        """The Trainer's `max_steps` or `max_epochs`, where given, stand in for `epochs`."""
        per_epoch = math.ceil(size / self.batch_size)
        epochs, asked = self.trainer.max_epochs, self.trainer.max_steps
        limits = [limit for limit in (self.steps, asked) if limit is not None and limit > 0]
        has_epochs = epochs is not None and epochs not in (-1, _LIGHTNING_DEFAULT_EPOCHS)
        if has_epochs:
            limits.append(per_epoch * (epochs or 1))
        natural = max(math.ceil(self.epochs * size / self.batch_size), self.min_steps)
        self.total_steps: int = min(limits) if limits else min(natural, self.max_steps)
        self._epoch_steps = min(per_epoch, self.total_steps) if has_epochs else self.total_steps

    def configure_optimizers(self) -> ClippedAdamW:
        is_fp16 = self.compute_dtype == torch.float16
        self.optimizer = ClippedAdamW(self.parameter_groups(), self.weight_decay, self.clip, is_fp16)
        return self.optimizer

    def train_dataloader(self) -> Loader:
        def steps() -> Iterator[Step]:
            while self.global_step < self.total_steps:
                yield self.draw(self.global_step)

        return Loader(self._epoch_steps, steps)

    def val_dataloader(self) -> Loader:
        """Nothing, for a stage without a tagger to score; the DataModule asks every stage."""
        return Loader(1, lambda: iter([()]))

    def validation_step(self, examples: Any, index: int) -> None:
        pass

    def _apply_batch_transfer_handler(self, batch: Any, *_: Any, **__: Any) -> Any:
        # The step moves it: a graph copies into tensors of its own. The public hook warns at every fit.
        return batch

    def on_fit_start(self) -> None:
        if self.global_step and self.trainer.ckpt_path is None:
            raise NerDaError("This Trainer has already taken its steps. Make a new Trainer for each fit.")

    def on_train_start(self) -> None:
        keep_freed_memory(self.device.type == "cpu")
        self._pending: list[Tensor] = []
        self._graphed: GraphedStep | None = None
        is_worth_it = self.cuda_graphs and self.total_steps >= _MIN_GRAPHED_STEPS
        if is_worth_it and self.device.type == "cuda" and self.trainer.world_size == 1 and self.can_capture():
            self._graphed = GraphedStep(self._update, self.device)

    def can_capture(self) -> bool:
        return vars(type(self)).get("is_graph_safe", False)

    def training_step(self, step: Step, index: int) -> None:
        number, warmup = self.global_step, math.ceil(self.warmup * self.total_steps)
        falling = (self.total_steps - number) / max(self.total_steps - warmup, 1)
        self.optimizer.set_rate((number + 1) / warmup if number < warmup else falling)
        is_cuda = self.device.type == "cuda"
        generator = torch.cuda.default_generators[self.device.index] if is_cuda else torch.default_generator
        generator.manual_seed(self.seed(self.state, number, self.global_rank))
        with torch.autocast(self.device.type, enabled=False):
            self._pending.append(
                self._graphed(step) if self._graphed else self._update(to_device(step, self.device))
            )
        # Lightning counts steps through its own wrapper of the optimiser, which a graph cannot call.
        self.trainer.fit_loop.epoch_loop.manual_optimization.optim_step_progress.increment_completed()
        if self.global_step >= self.total_steps:
            self.trainer.should_stop = True

    def _update(self, step: Step) -> Tensor:
        terms = {**self.compute_gradients(step), "gradient_norm": self.optimizer.update()}
        self.after_update()
        self._term_names: Sequence[str] = list(terms)
        return torch.stack([term.float() for term in terms.values()])

    def on_train_batch_end(self, outputs: Any, batch: Any, batch_idx: int) -> None:
        every = self.trainer.log_every_n_steps or self.total_steps  # type: ignore[attr-defined]
        if self.global_step % every == 0 or self.global_step >= self.total_steps:
            means = self._checked_means()
            self._pending.clear()
            self.log("loss", means["loss"], prog_bar=True, logger=False, batch_size=1)
            self.record(means)

    def _checked_means(self) -> dict[str, float]:
        """The mean of each term since they were last logged: the only read from the device."""
        local = torch.stack(self._pending).mean(0)
        means = dict(zip(self._term_names, self.trainer.strategy.reduce(local).tolist(), strict=True))
        if self.optimizer.is_fp16 and not math.isfinite(means["gradient_norm"]):
            del means["gradient_norm"]  # Overflow is how fp16 finds its loss scale.
        if not all(map(math.isfinite, means.values())):
            raise NerDaError(
                f"The loss of {self.name or type(self).__name__} is not finite by step {self.global_step}. "
                "Lower the stage's lr, or use --trainer.precision 32."
            )
        return means

    def record(self, values: Mapping[str, float]) -> None:
        """Adds a point to the stage's curves, in the report and in every logger."""
        self.state.notes.setdefault("curve", []).append({"step": self.global_step, **values})
        named = {f"{self.name or type(self).__name__}/{key}": value for key, value in values.items()}
        for logger in self.loggers:
            logger.log_metrics(named, self.state.logged_steps + self.global_step)

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        checkpoint["progress"] = {"sentences": self.sentences_seen, "notes": self.state.notes}

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        self.sentences_seen = checkpoint["progress"]["sentences"]
        self.state.notes.update(checkpoint["progress"]["notes"])

    def on_train_end(self) -> None:
        self._graphed = None
        if self._is_in_pipeline:
            self.optimizer.state.clear()  # Lightning would copy it to the host.
        keep_freed_memory(False)
        self.eval()
        self.finish()
