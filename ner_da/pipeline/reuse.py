"""A Pipeline that takes over what an identical earlier one computed."""

import time
from pathlib import Path
from typing import Any

from filelock import FileLock

from ner_da.datamodules.base import NERDataModule
from ner_da.errors import log
from ner_da.files import atomic, read_json, write_json
from ner_da.inference.tagger import Tagger
from ner_da.nn.precision import best_precision, default_device
from ner_da.pipeline import fingerprints
from ner_da.pipeline.pipeline import Pipeline
from ner_da.pipeline.run import Run
from ner_da.stages.base import Stage
from ner_da.stages.fine_tuner import FineTuner
from ner_da.stages.state import MAIN, State

# These change what is shown or logged, not what is computed.
_COSMETIC = {"logger", "enable_progress_bar", "log_every_n_steps"}


class ReusingPipeline(Pipeline):
    """Shares its source stage, the slow one, with every run that would repeat it exactly."""

    store: Path
    started: State | None = None

    @classmethod
    def of(cls, pipeline: Pipeline, store: Path) -> "ReusingPipeline":
        reusing = cls.__new__(cls)
        vars(reusing).update(vars(pipeline), store=store)
        return reusing

    def start(self, data: NERDataModule) -> State:
        """Hands over the state that was built to look the run up, rather than loading it again."""
        state, self.started = self.started, None
        return state or super().start(data)

    def conditions(self, stages: dict[str, Stage], state: State) -> list[Any]:
        """All that decides what these stages compute, but for their data."""
        trainer = {key: value for key, value in self.trainer.items() if key not in _COSMETIC}
        return [
            fingerprints.of_code(stages.values()),
            [(name, stage.as_config()) for name, stage in stages.items()],
            fingerprints.of_tagger(state.models[MAIN]),
            [self.seed, self.keep_types, trainer, best_precision(default_device()), default_device().type],
        ]

    def execute(self, stage: Stage, state: State) -> None:
        if not (
            isinstance(stage, FineTuner) and stage.set_names(state) == ["source"] and stage.input == MAIN
        ):
            stage.run(state)
            return
        source = fingerprints.of_examples(state.examples("source"))
        folder = self.store / fingerprints.digest(self.conditions({stage.name: stage}, state), source)
        self.store.mkdir(parents=True, exist_ok=True)
        with FileLock(folder.with_suffix(".lock")):  # Comparisons may run side by side in one folder.
            if not folder.exists():
                self._train_and_store(stage, state, folder)
                return
        log.info(f"Reusing the {stage.name} stage of an earlier run.")
        tagger = Tagger.load(folder / "model", state.device, state.models[MAIN].precision)
        tagger.hidden_types = frozenset()
        state.hide_other_types(tagger)
        stage.hand_on(state, tagger)
        state.notes.update(read_json(folder / "notes.json"))

    def _train_and_store(self, stage: FineTuner, state: State, folder: Path) -> None:
        started = time.perf_counter()
        stage.run(state)
        cost = {"seconds": time.perf_counter() - started, "sentences": stage.sentences_seen, "reused": True}
        with atomic(folder) as scratch:
            state.models[stage.output].save(scratch / "model")
            write_json(scratch / "notes.json", {**state.notes, "summary": cost})

    def show(self, run: Run) -> None:
        """The comparison prints one table for all its runs."""
