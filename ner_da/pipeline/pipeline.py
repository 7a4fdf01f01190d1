"""Runs a recipe's stages in order, from data to a saved model."""

from __future__ import annotations

import errno
import logging
import time
import weakref
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from importlib.metadata import version
from os import PathLike
from pathlib import Path
from typing import Any

import torch
from pytorch_lightning.utilities import rank_zero_only

from ner_da.configurable import plain
from ner_da.data.sources import as_corpus
from ner_da.datamodules.base import NERDataModule
from ner_da.errors import NerDaError, log
from ner_da.evaluation.scores import score
from ner_da.files import write_json
from ner_da.inference.tagger import Tagger
from ner_da.nn.distributed import from_first_process
from ner_da.pipeline import fingerprints
from ner_da.pipeline.folder import FORMAT_VERSION, RunFolder, new_run_path
from ner_da.pipeline.recipes import load_configs
from ner_da.pipeline.run import Run
from ner_da.pipeline.starting import check_recipe, first_tagger
from ner_da.pipeline.summary import print_summary
from ner_da.pipeline.tracking import Tracker
from ner_da.pipeline.trainers import Trainers, quiet_lightning
from ner_da.stages.base import Stage
from ner_da.stages.state import MAIN, State

_PATH_OPTIONS = ("source", "target", "unlabeled", "val", "test")


class Pipeline:
    """A recipe with its encoder and settings.

    Args:
        stages: The stages in order, as a list or by name.
        encoder: A hub name or a folder: an encoder, or a trained tagger, which stands in for the source stage.
            "bilstm" trains a BiLSTM from nothing. By default an encoder that suits the data's language.
        output_dir: The run folder, which must be new or empty; by default one under runs/.
        resume: Go on with the unfinished run in `output_dir`.
        keep_types: Also tag the types that only the source or the trained encoder has.
        max_pieces: The longest window of word pieces that the encoder reads; 128 unless the model says.
        wandb: Log to Weights & Biases, and upload the model as an artifact.
        log_predictions: Also send Weights & Biases a table of test sentences with their predictions.
        wandb_group: The Weights & Biases group that the run joins.
        report: Write report.html.
        checkpoint_seconds: How often a stage in training saves a checkpoint to resume from.
        examples: Texts to tag and show when the fit ends.
        seed: Of every random choice.
        trainer: Arguments for each stage's Lightning Trainer.
        data: What `fit` uses when it is given none.
        config: What to save as config.yaml; by default it is put together from the arguments.
    """

    def __init__(
        self,
        stages: Mapping[str, Stage] | Sequence[Stage],
        encoder: str | Any = None,
        output_dir: str | Path | None = None,
        resume: bool = False,
        keep_types: bool = False,
        max_pieces: int | None = None,
        wandb: bool = False,
        log_predictions: bool = False,
        wandb_group: str | None = None,
        report: bool = True,
        checkpoint_seconds: float = 120.0,
        examples: list[str] | None = None,
        seed: int = 0,
        trainer: Mapping[str, Any] | None = None,
        data: NERDataModule | None = None,
        config: Mapping[str, Any] | None = None,
    ) -> None:
        if not isinstance(stages, Mapping):
            stages = {f"{type(stage).__name__}_{number}": stage for number, stage in enumerate(stages, 1)}
        check_recipe(stages)
        if resume and output_dir is None:
            raise NerDaError("--resume needs the --output_dir of the run to go on with.")
        if max_pieces is not None and max_pieces < 16:
            raise NerDaError(f"--max_pieces is {max_pieces}, and must be at least 16.")
        self.stages, self.encoder, self.output_dir, self.resume = dict(stages), encoder, output_dir, resume
        self.keep_types, self.max_pieces, self.examples = keep_types, max_pieces, examples or []
        self.wandb, self.log_predictions, self.checkpoint_seconds = wandb, log_predictions, checkpoint_seconds
        self.wandb_group, self.report = wandb_group, report
        self.seed, self.trainer, self.data, self._config = seed, dict(trainer or {}), data, config

    @staticmethod
    def from_config(*configs: str | PathLike[str] | Mapping[str, Any], **settings: Any) -> Pipeline:
        """The pipeline of presets or files, with `settings` over them, nested as in a config file."""
        from ner_da.pipeline.parser import FitCLI

        objects = {name: settings.pop(name) for name in ("encoder", "trainer") if name in settings}
        if isinstance(settings.get("data"), NERDataModule):
            objects["data"] = settings.pop("data")
        if "seed" in settings:
            settings["seed_everything"] = settings.pop("seed")
        with quiet_lightning():
            pipeline = FitCLI(load_configs([*configs, settings])).pipeline
        pipeline.encoder = objects.get("encoder", pipeline.encoder)
        pipeline.trainer |= objects.get("trainer", {})
        pipeline.data = objects.get("data", pipeline.data)
        return pipeline

    def fit(self, data: NERDataModule | None = None) -> Run:
        """Checks everything, runs the stages, scores the test data and writes the run folder."""
        data = data or self.data
        if not isinstance(data, NERDataModule):
            raise NerDaError(
                "Pipeline.fit needs a DataModule, such as CrossDomainDataModule(source, target)."
            )
        with quiet_lightning(), _first_process_speaks():
            self._trainers = Trainers(self.trainer)
            if self.output_dir is not None and rank_zero_only.rank == 0:
                RunFolder(Path(self.output_dir).expanduser()).refuse_if_taken(self.resume)
            state = self.start(data)
            for name, stage in self.stages.items():
                stage.name = name
                stage.check(state)
            return self._trainers.launch(lambda: self._fit(state, self._full_config(data, state)))

    def start(self, data: NERDataModule) -> State:
        """The state before the first stage."""
        loaded = data.load(self.seed)
        state = State(loaded, dict(loaded.sets), seed=self.seed, keep_types=self.keep_types)
        torch.manual_seed(self.seed)
        tagger = first_tagger(self.encoder, state)
        tagger.max_pieces = min(self.max_pieces or tagger.max_pieces, tagger.network.encoder.max_pieces)
        state.start_from(tagger)
        return state

    def _full_config(self, data: NERDataModule, state: State) -> dict[str, Any]:
        """What reruns the fit from any folder: the chosen encoder, and paths in full."""
        config = dict(self._config or {"stages": plain(self.stages)})
        settings = {name: getattr(self, name) for name in ("keep_types", "max_pieces", "wandb", "examples")}
        encoder = state.models[MAIN].about["encoder"] if self.encoder is None else self.encoder
        config |= {"encoder": _absolute(plain(encoder)), "seed_everything": self.seed, **settings}
        given = data.as_config()
        arguments = given["init_args"] if "CrossDomain" in given["class_path"] else {"target": given}
        config["data"] = {key: _absolute(x) if key in _PATH_OPTIONS else x for key, x in arguments.items()}
        simple = {key: value for key, value in self.trainer.items() if isinstance(value, str | int | float)}
        config["trainer"] = {**config.get("trainer", {}), **simple}
        return {key: value for key, value in config.items() if key not in ("output_dir", "resume")}

    def _fit(self, state: State, config: dict[str, Any]) -> Run:
        trainers, data = self._trainers, fingerprints.of_data(state.data)
        state.device, state.models[MAIN].precision = trainers.device, trainers.precision
        folder = RunFolder(from_first_process(lambda: Path(self.output_dir or new_run_path()).expanduser()))
        folder.progress = from_first_process(lambda: folder.open(config, data, self.resume))
        if "test" in folder.progress:
            return self._reopen(folder, state, config)
        sizes = {name: len(examples) for name, examples in state.sets.items()}
        log.info(f"Fitting in {folder.path} on {trainers.device.type} ({trainers.precision}). Sentences: "
                 f"{', '.join(f'{name} {size:,}' for name, size in sizes.items())}.")  # fmt: skip
        run = None
        with ExitStack() as stack:
            from_first_process(lambda: stack.enter_context(folder.locked()))
            stack.enter_context(_explaining_failure(folder))
            tracker = Tracker(trainers.given_loggers, folder.path, self.wandb, self.log_predictions)
            stack.callback(lambda: tracker.finish(run))
            trainers.loggers = tracker.loggers
            tracker.start(config)
            folder.restore(state, trainers.precision)
            for name, stage in self.stages.items():
                if name not in folder.progress["done"]:
                    self._run_stage(name, stage, state, folder, tracker)
            run = self._conclude(state, folder, config, {"data": data, "sentences": sizes})
            if run.metrics["test"]:
                tracker.log_score("test/", run.metrics["test"], state.logged_steps)
        from_first_process(lambda: self._close(folder, run))
        return run

    def _run_stage(self, name: str, stage: Stage, state: State, folder: RunFolder, tracker: Tracker) -> None:
        stage.name, state.notes, state.folder = name, {}, folder.stage(name)
        if reason := stage.skip_reason(state):
            log.info(f"Skipped {name} ({type(stage).__name__}): {reason}.")
            folder.progress["done"].append(name)
            return
        checkpoint = folder.checkpoints / f"{name}.ckpt"
        state.fit = lambda module: self._trainers.fit(module, checkpoint, self.checkpoint_seconds)
        # Weak references let a model that the stage replaces be freed.
        old_models, old_sets = weakref.WeakValueDictionary(state.models), dict(state.sets)
        started = time.perf_counter()
        torch.manual_seed(stage.seed(state))
        self.execute(stage, state)
        seconds = time.perf_counter() - started
        sets = [key for key, examples in state.sets.items() if old_sets.get(key) is not examples]
        changed = [key for key, tagger in state.models.items() if old_models.get(key) is not tagger]
        result = state.models[changed[0] if changed else MAIN]
        val = next((r["val"] for r in reversed(state.finished) if MAIN in r["models"] and not changed), None)
        if val is None and state.data.val and result.is_trained:
            val = state.score(result, state.data.val)
        state.logged_steps += getattr(stage, "total_steps", 0)
        if val and changed:
            tracker.log_score(f"{name}/val_", val, state.logged_steps)
        sentences = getattr(stage, "sentences_seen", sum(len(state.sets[key]) for key in sets))
        record = {"name": type(stage).__name__, "key": name, "kept": True, "seconds": seconds}
        record |= {"sentences": sentences, "val": val, "models": changed, **state.notes.get("summary", {})}
        state.finished.append(record)
        stage.let_go()
        folder.progress = from_first_process(lambda: folder.commit(name, state, changed, sets))

    def execute(self, stage: Stage, state: State) -> None:
        """Runs one stage. A comparison replaces this to reuse a result."""
        stage.run(state)

    def _conclude(
        self, state: State, folder: RunFolder, config: dict[str, Any], facts: dict[str, Any]
    ) -> Run:
        tagger, gold = state.models[MAIN], state.data.test or state.data.val
        if not tagger.is_trained:
            raise NerDaError("No stage of the recipe could train on this data; the lines above say why.")
        predicted = state.predict(tagger, gold)
        test = score(gold, predicted) if state.data.test else None
        metrics = {"format_version": FORMAT_VERSION, "stages": state.finished, "test": test, **facts}
        tagger.about |= {
            "stages": [record["name"] for record in state.finished if record["kept"]],
            "training sentences": [f"{name} {size:,}" for name, size in facts["sentences"].items()],
            "test F1": f"{100 * test['f1']:.1f} on {len(gold):,} sentences" if test else "not measured",
            "ner-da version": version("ner-da"),
        }
        run = Run(folder.path, tagger, metrics, config, gold, predicted)
        from_first_process(lambda: tagger.save(folder.model, overwrite=True))
        from_first_process(lambda: write_json(folder.metrics, metrics))
        return run

    def _reopen(self, folder: RunFolder, state: State, config: dict[str, Any]) -> Run:
        log.info(f"The run in {folder.path} had already finished.")
        tagger = Tagger.load(folder.model, state.device, self._trainers.precision)
        gold = state.data.test or state.data.val
        run = Run(folder.path, tagger, folder.progress, config, gold, state.predict(tagger, gold))
        from_first_process(lambda: self._close(folder, run))
        return run

    def _close(self, folder: RunFolder, run: Run) -> None:
        folder.tidy()
        self.show(run)

    def show(self, run: Run) -> None:
        print_summary(run.metrics, run.tagger.predict(self.examples))
        log.info(f"The model is in {run.folder / 'model'}.")


def _absolute(value: Any) -> Any:
    if isinstance(value, list):
        return list(map(_absolute, value))
    is_path = isinstance(value, str) and len(value) < 256 and Path(value).exists() and not as_corpus(value)
    return str(Path(value).resolve()) if is_path else value


@contextmanager
def _first_process_speaks() -> Iterator[None]:
    """Notices show, as Lightning's do, without any set-up of logging; and once however many processes run."""
    level = log.level
    handlers = [] if log.hasHandlers() else [logging.StreamHandler()]
    log.handlers += handlers
    log.setLevel((level or logging.INFO) if rank_zero_only.rank == 0 else logging.ERROR)
    try:
        yield
    finally:
        log.setLevel(level)
        for handler in handlers:
            log.removeHandler(handler)


@contextmanager
def _explaining_failure(folder: RunFolder) -> Iterator[None]:
    """Ends a failed run with its cause, and with the last good model in `model/`."""
    try:
        yield
    except (Exception, KeyboardInterrupt) as error:
        try:
            is_saved = rank_zero_only.rank == 0 and folder.publish_model()
        except OSError:
            is_saved = False
        kept = f"The last finished stage's model is in {folder.model}. " if is_saved else ""
        resume = f"{kept}To go on: ner-da fit --output_dir {folder.path} --resume"
        if isinstance(error, KeyboardInterrupt):
            raise KeyboardInterrupt(resume) from None
        if isinstance(error, torch.OutOfMemoryError | MemoryError) or "can't allocate memory" in str(error):
            fix = "Free some and resume, or start again with --trainer.accumulate_grad_batches 4"
            raise NerDaError(f"Out of memory. {fix} or a smaller --encoder. {resume}") from error
        if getattr(error, "errno", None) in (errno.ENOSPC, errno.EDQUOT) or "No space left" in str(error):
            raise NerDaError(f"The disk is full: free some space. {resume}") from error
        if isinstance(error, NerDaError | OSError) and kept:
            raise NerDaError(f"{error} {kept}".strip()) from error
        raise
