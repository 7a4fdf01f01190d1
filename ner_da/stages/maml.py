"""DAML 3.4: weights from which a few steps reach any of the source tasks."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, Literal

import torch

from ner_da.data.example import Example
from ner_da.datamodules.segments import training_segments
from ner_da.datamodules.streams import Stream
from ner_da.errors import NerDaError, choices, log
from ner_da.inference.tagger import Tagger
from ner_da.nn.distributed import shared_map
from ner_da.nn.inner import InnerKind, InnerOptimizer, chosen_parameters
from ner_da.nn.meta import MetaLearner, Passes, without_cudnn
from ner_da.stages.episodes import Episode, PlainEpisodes, ShotEpisodes, Task, pack
from ner_da.stages.graphs import GraphedStep
from ner_da.stages.state import State
from ner_da.stages.tagging import TaggerStage
from ner_da.stages.training import Terms

# Default inner rates, as multiples of the outer ones. A fresh AdamW moves every weight by its whole rate.
_INNER_SCALE = {"adamw": 0.2, "sgd": 100.0}
_VALIDATION_EPISODES = 4


class MAMLMetaLearner(TaggerStage):
    """Each step is an episode: adapt to some tasks' support sets, and learn from their query sets.

    Args:
        tagger: The tagger to train in place, when the stage is fitted alone.
        data: The sets to learn from. Each of their parts, such as each source, is a task.
        support: Sets whose parts only join the support sets of the task of the same name.
        method: First-order MAML, exact MAML, or Reptile.
        tasks: Tasks in an episode; one may come twice if there are fewer. Devices share them out.
        batch_size: Sentences in a task's support set, and in its query set.
        ways: Draw this many types in each episode, in place of plain batches.
        shots: With `ways`, the support sentences of each type, and its query sentences.
        cut: Cut each source into this many tasks.
        inner_steps: Steps on the support set.
        inner_optimizer: It starts afresh for each task.
        inner_lr: The encoder's rate in those steps; by default 0.2 times `lr` for AdamW, 100 times for SGD.
        inner_head_lr: The head's and the CRF's; by default the same multiple of `head_lr`.
        adapt: Shell patterns for the parameters that the inner steps change, such as `head.*`.
        held_out: Tasks, by name or as a count from the end, that only give the meta-validation loss.
            The weights with the lowest are kept.
        validate_every: Episodes between meta-validations.
        skip_if_trained: Let a trained first model, given as the encoder, stand in for this stage.
    """

    def __init__(
        self,
        tagger: Tagger | None = None,
        data: str = "source",
        support: str | None = "generated.source",
        method: Literal["first_order", "second_order", "reptile"] = "first_order",
        tasks: int = 2,
        batch_size: int = 16,
        ways: int | None = None,
        shots: int = 5,
        cut: int = 1,
        inner_steps: int = 1,
        inner_optimizer: InnerKind = "adamw",
        inner_lr: float | None = None,
        inner_head_lr: float | None = None,
        adapt: str | list[str] = "*",
        held_out: int | list[str] = 0,
        validate_every: int = 25,
        skip_if_trained: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(tagger, batch_size=batch_size, **kwargs)
        self.check_range(1, tasks=tasks, ways=ways, shots=shots, cut=cut, inner_steps=inner_steps)
        self.check_range(1, validate_every=validate_every)
        self.check_range(0, inner_lr=inner_lr, inner_head_lr=inner_head_lr)
        self.check_range(0, held_out=held_out if isinstance(held_out, int) else None)
        methods = ("first_order", "second_order", "reptile")
        for value, known in ((method, methods), (inner_optimizer, _INNER_SCALE)):
            if value not in known:
                raise NerDaError(f"MAMLMetaLearner does not know {value!r}. {choices(value, known)}")
        self.data, self.support, self.method, self.tasks, self.cut = data, support, method, tasks, cut
        self.episodes = PlainEpisodes(batch_size) if ways is None else ShotEpisodes(ways, shots)
        self.inner_steps, self.inner_optimizer, self.adapt = inner_steps, inner_optimizer, adapt
        self.inner_lr, self.inner_head_lr, self.skip_if_trained = inner_lr, inner_head_lr, skip_if_trained
        self.held_out, self.validate_every = held_out, validate_every

    def sets_used(self) -> tuple[list[str], list[str]]:
        return [self.data], []

    def skip_reason(self, state: State) -> str | None:
        if reason := self.stood_in_for(state, self.skip_if_trained):
            return reason
        if not any(example.is_labeled for example in state.examples(self.data)):
            return f"there are no labelled sentences in {self.data!r}"
        return None

    def check(self, state: State) -> None:
        if not self.skip_reason(state) and self.input in state.models:
            tagger = state.model(self.input)
            chosen_parameters(tagger.network, self.adapt)
            self._split_tasks(
                state, lambda part: training_segments(part, tagger.tokenizer, tagger.max_pieces)
            )

    def _split_tasks(
        self, state: State, prepared: Callable[[list[Example]], Sequence[Example]]
    ) -> tuple[list[Task], list[Task]]:
        """The tasks to train on, and those to validate on."""
        tasks = []
        for key, examples in state.parts(self.data).items():
            name = key.removeprefix(self.data)
            extra = state.sets.get(f"{self.support}{name}", []) if self.support else []
            parts = (prepared([e for e in part if e.is_labeled]) for part in (examples, extra))
            task = Task(name[1:] or key, *parts)
            tasks += task.cut(self.cut) if self.cut > 1 else [task]
        for task in tasks:
            self.episodes.check(task)
        names = [task.name for task in tasks]
        held_out = names[::-1][: self.held_out] if isinstance(self.held_out, int) else self.held_out
        for name in held_out:
            if name not in names:
                raise NerDaError(f"There is no task {name!r} to hold out. {choices(name, names)}")
        if set(held_out) == set(names):
            raise NerDaError(
                f"held_out is {self.held_out}, which leaves none of the tasks ({', '.join(names)}) to train "
                "on. Lower it, add a source, or raise the stage's `cut`."
            )
        return [t for t in tasks if t.name not in held_out], [t for t in tasks if t.name in held_out]

    def streams(self) -> dict[str, Stream]:
        self.training_tasks, self.validation_tasks = self._split_tasks(
            self.state, lambda examples: self.stream(examples).examples
        )
        tasks = [*self.training_tasks, *self.validation_tasks]
        for task in tasks:
            self.episodes.announce(task)
        return {task.name: Stream(task.pool, self.batch_size) for task in tasks}

    def prepare(self) -> int:
        super().prepare()
        self.batcher = replace(self.batcher, rank=0, world=1)  # Processes share tasks, not batches.
        self._best: dict[str, Any] = {}
        return math.ceil(sum(len(task.examples) for task in self.training_tasks) / self.tasks)

    def on_train_start(self) -> None:
        super().on_train_start()
        lr, head_lr = (_INNER_SCALE[self.inner_optimizer] * group["lr"] for group in self.parameter_groups())
        inner = InnerOptimizer(
            chosen_parameters(self.network, self.adapt),
            self.inner_optimizer,
            lr if self.inner_lr is None else self.inner_lr,
            head_lr if self.inner_head_lr is None else self.inner_head_lr,
            self.weight_decay,
            self.clip,
        )
        # Reptile learns nothing about the other weights, which must then not decay.
        trained = inner.weights if self.method == "reptile" else []
        self.learner = MetaLearner(
            self.network, inner, self.inner_steps, self.autocast, self.optimizer.loss_scale, trained=trained
        )
        is_alone_on_gpu = self.device.type == "cuda" and self.trainer.world_size == 1
        if self.cuda_graphs and is_alone_on_gpu and self.batcher.layout == "rows":
            self.learner.capture(lambda function: GraphedStep(function, self.device))

    def draw(self, step: int) -> Any:
        """This process's tasks, each as a seed, a support set and a query set. A list stays on the host."""
        rng = self.rng(self.state, "episode", step)
        order = rng.permutation(len(self.training_tasks))
        drawn = []
        for slot in range(self.tasks):
            episode = self.episodes.draw(self.training_tasks[order[slot % len(order)]], rng)
            self.sentences_seen += self.inner_steps * len(episode[0]) + len(episode[1])
            if slot % self.trainer.world_size == self.global_rank:
                seed = self.seed(self.state, "dropout", step, slot)
                drawn.append((seed, *self._packed(episode, seed)))
        return drawn

    def _packed(self, episode: Episode, seed: int | None = None) -> tuple[Passes, ...]:
        return tuple(pack(self.batcher, examples, self.accumulate, seed) for examples in episode)

    def compute_gradients(self, step: Any) -> Terms:
        share = self.trainer.world_size / self.tasks  # The optimiser takes the mean over processes.
        losses = torch.zeros(2, device=self.device)
        with self.learner.episode(share):
            for seed, support, query in step:
                torch.manual_seed(seed)
                losses += share * getattr(self.learner, self.method)(support, query)
        return {"loss": losses[1], "support": losses[0]}

    def training_step(self, step: Any, index: int) -> None:
        super().training_step(step, index)
        is_due = self.global_step % self.validate_every == 0 or self.global_step >= self.total_steps
        if self.validation_tasks and is_due:
            with torch.autocast(self.device.type, enabled=False):
                self._validate()

    def _validate(self) -> None:
        """The query loss after adapting, without dropout, on the same episodes each time."""
        rng = self.rng(self.state, "validation")
        episodes = [self.episodes.draw(task, rng) for task in self.validation_tasks * _VALIDATION_EPISODES]
        self.learner.inner.remember()
        self.network.eval()
        losses = shared_map(self._query_losses, episodes)
        self.network.train()
        loss = sum(losses) / len(losses)
        self.record({"meta_val_loss": loss})
        if loss < self._best.get("loss", math.inf):
            weights = {name: w.to("cpu", copy=True) for name, w in self.network.state_dict().items()}
            self._best = {"loss": loss, "step": self.global_step, "weights": weights}

    def _query_losses(self, episodes: Sequence[Episode]) -> list[float]:
        with without_cudnn():
            return [self.learner.query_loss(*self._packed(episode)) for episode in episodes]

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        super().on_save_checkpoint(checkpoint)
        checkpoint["best"] = self._best

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        super().on_load_checkpoint(checkpoint)
        self._best = checkpoint["best"]

    def finish(self) -> None:
        summary: dict[str, Any] = {"tasks": {task.name: len(task.examples) for task in self.training_tasks}}
        if best := self._best:
            self.network.load_state_dict(best.pop("weights"))
            summary |= {"meta_val_loss": best["loss"], "best_step": best["step"]}
            log.info(f"Kept episode {best['step']:,}, whose meta-validation loss is {best['loss']:.3f}.")
        self.state.notes["summary"] = summary
        del self.learner
