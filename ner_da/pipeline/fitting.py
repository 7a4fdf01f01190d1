"""One fit in its run folder: the stages in order, then the test score and the files."""

from __future__ import annotations

import random
import weakref
from contextlib import ExitStack
from importlib.metadata import version
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import torch

from ner_da.errors import NerDaError, log
from ner_da.evaluation.report import render_report
from ner_da.evaluation.scores import Score, score
from ner_da.files import write_json, write_text
from ner_da.inference.tagger import Tagger
from ner_da.nn.distributed import from_first_process
from ner_da.pipeline import fingerprints
from ner_da.pipeline.checkpoints import Stopwatch, TimedCheckpoint
from ner_da.pipeline.failures import explaining_failure
from ner_da.pipeline.folder import FORMAT_VERSION, RunFolder, load_model, new_run_path
from ner_da.pipeline.recipes import Config
from ner_da.pipeline.run import Run
from ner_da.pipeline.tracking import Tracker
from ner_da.pipeline.trainers import Trainers
from ner_da.stages.base import Stage
from ner_da.stages.state import MAIN, State

if TYPE_CHECKING:
    from ner_da.pipeline.pipeline import Pipeline


class Fitting:
    """Every process of the run has one. Only the first writes."""

    def __init__(
        self, pipeline: Pipeline, state: State, config: Config, trainers: Trainers, tracker: Tracker
    ) -> None:
        self.pipeline, self.state, self.config = pipeline, state, config
        self.trainers, self.tracker = trainers, tracker
        path = from_first_process(lambda: Path(pipeline.output_dir or new_run_path()).expanduser())
        self.folder = RunFolder(path)
        self.sizes = {name: len(examples) for name, examples in state.sets.items()}
        self.gold = state.data.test or state.data.val
        state.device, state.models[MAIN].precision = trainers.device, trainers.precision
        trainers.settings.setdefault("default_root_dir", path)

    def run(self) -> Run:
        folder, data = self.folder, fingerprints.of_data(self.state.data)
        with ExitStack() as stack:
            from_first_process(lambda: stack.enter_context(folder.locked()))
            folder.progress = from_first_process(lambda: folder.open(self.config, data, self.pipeline.resume))
            stack.enter_context(explaining_failure(folder))
            run = self._reopen() if "test" in folder.progress else self._train()
            from_first_process(lambda: self._write_report(run))
        from_first_process(lambda: self.pipeline.show(run))
        return run

    def _train(self) -> Run:
        state, folder, trainers = self.state, self.folder, self.trainers
        done = folder.progress["done"]
        sizes = ", ".join(f"{name} {size:,}" for name, size in self.sizes.items())
        where = f"in {folder.path} on {trainers.device.type} ({trainers.precision})"
        log.info(f"Resuming {where}, after {done[-1]}." if done else f"Fitting {where}. Sentences: {sizes}.")
        with self.tracker.tracking(folder, self.config) as trainers.loggers, trainers.ending_together():
            start = self._val_score(state.models[MAIN])
            folder.restore(state, trainers.precision)
            for name, stage in self.pipeline.stages.items():
                if name not in folder.progress["done"]:
                    self._run_stage(name, stage)
            run = self._conclude(start)
            from_first_process(
                lambda: self.tracker.log_run(run, state.logged_steps, self.pipeline.keeps_model)
            )
            # metrics.json marks the run as finished.
            from_first_process(lambda: write_json(folder.metrics, run.metrics))
        return run

    def _run_stage(self, name: str, stage: Stage) -> None:
        state, folder = self.state, self.folder
        stage.name, state.notes, state.folder = name, {}, folder.stage(name)
        if reason := stage.skip_reason(state):
            log.info(f"Skipped {name} ({type(stage).__name__}): {reason}.")
            folder.progress["done"].append(name)
            return
        # Weak references let a model that the stage replaces be freed.
        old_models, old_sets = weakref.WeakValueDictionary(state.models), dict(state.sets)
        try:
            seconds = self._execute(stage)
            sets = [key for key, examples in state.sets.items() if old_sets.get(key) is not examples]
            sentences = getattr(stage, "sentences_seen", sum(len(state.sets[key]) for key in sets))
            state.logged_steps += getattr(stage, "total_steps", 0)
        finally:
            stage.let_go()
        models = [key for key, tagger in state.models.items() if old_models.get(key) is not tagger]
        record = {"name": type(stage).__name__, "key": name, "kept": True, "seconds": seconds}
        record |= {"sentences": sentences, "val": self._validate(name, models), "models": models}
        state.finished.append(record | state.notes.get("summary", {}))
        folder.progress = from_first_process(lambda: folder.commit(name, state, models, sets))

    def _execute(self, stage: Stage) -> float:
        """Returns the seconds that the stage took."""
        state, stopwatch, numbers = self.state, Stopwatch(), count()

        def fit(module: Any) -> None:
            file = self.folder.checkpoints / f"{stage.name}.{next(numbers)}.ckpt"
            checkpoint = TimedCheckpoint(file, self.pipeline.checkpoint_seconds, stopwatch)
            self.trainers.fit(module, checkpoint, state.logged_steps)

        state.fit = fit
        for seed in (random.seed, np.random.seed, torch.manual_seed):  # A user's stage may draw from any.
            seed(stage.seed(state))
        self.pipeline.execute(stage, state)
        return stopwatch.seconds

    def _validate(self, name: str, models: list[str]) -> Score | None:
        """The score of the model that the stage wrote or, if it wrote none, of the main model."""
        state = self.state
        known = [record["val"] for record in state.finished if record["models"][:1] in ([], [MAIN])]
        if known and not models:
            return known[-1]
        val = self._val_score(state.models[models[0] if models else MAIN])
        if val and models:
            self.tracker.log_score(f"{name}/val_", val, state.logged_steps)
        return val

    def _val_score(self, tagger: Tagger) -> Score | None:
        val = self.state.data.val
        return self.state.score(tagger, val) if val and tagger.is_trained else None

    def _conclude(self, start: Score | None) -> Run:
        state, gold, tagger = self.state, self.gold, self.state.models[MAIN]
        if not tagger.is_trained:
            raise NerDaError("No stage of the recipe could train on this data; the lines above say why.")
        predicted = state.predict(tagger, gold)
        test = score(gold, predicted) if state.data.test else None
        metrics = {"format_version": FORMAT_VERSION, "start": start, "stages": state.finished, "test": test}
        metrics |= {"data": self.folder.progress["data"], "sentences": self.sizes}
        tagger.about |= {
            "stages": [record["name"] for record in state.finished if record["kept"]],
            "training sentences": [f"{name} {size:,}" for name, size in self.sizes.items()],
            "test F1": f"{100 * test['f1']:.1f} on {len(gold):,} sentences" if test else "not measured",
            "ner-da version": version("ner-da"),
        }
        from_first_process(lambda: tagger.save(self.folder.model, overwrite=True))
        return Run(self.folder.path, tagger, metrics, self.config, gold, predicted)

    def _reopen(self) -> Run:
        log.info(f"The run in {self.folder.path} had already finished.")
        tagger = load_model(self.folder.model, self.state, self.trainers.precision)
        predicted = self.state.predict(tagger, self.gold)
        return Run(self.folder.path, tagger, self.folder.progress, self.config, self.gold, predicted)

    def _write_report(self, run: Run) -> None:
        if self.pipeline.report and not self.folder.report.exists():
            notes = {record["key"]: self.folder.notes(record["key"]) for record in run.metrics["stages"]}
            page = render_report(
                run.folder.absolute().name, run.metrics, run.config, notes, run.gold, run.predicted
            )
            write_text(self.folder.report, page)
