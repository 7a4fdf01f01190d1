"""Runs a recipe's stages in order, from data to a saved model."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any

import torch

from ner_da.configurable import plain
from ner_da.datamodules.base import NERDataModule
from ner_da.errors import NerDaError, log
from ner_da.inference.tagger import Tagger
from ner_da.pipeline.console import first_process_speaks, is_first_process, quiet_lightning
from ner_da.pipeline.failures import interruptible
from ner_da.pipeline.fitting import Fitting
from ner_da.pipeline.folder import RunFolder
from ner_da.pipeline.recipes import load_configs
from ner_da.pipeline.run import Run
from ner_da.pipeline.saved_config import config_of
from ner_da.pipeline.starting import check_recipe, check_stages, first_tagger
from ner_da.pipeline.summary import print_summary
from ner_da.pipeline.tracking import Tracker
from ner_da.pipeline.trainers import Trainers
from ner_da.stages.base import Stage
from ner_da.stages.state import MAIN, State


class Pipeline:
    """A recipe with its encoder and settings.

    Args:
        stages: The stages in order, as a list or by name.
        encoder: A hub name or a folder: an encoder, or a trained tagger, which stands in for the source
            stage. "bilstm" trains a BiLSTM from nothing. By default an encoder that suits the language.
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
    """

    keeps_model = True  # A model that is about to be deleted is no artifact.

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
    ) -> None:
        if not isinstance(stages, Mapping):
            stages = {f"{type(stage).__name__}_{number}": stage for number, stage in enumerate(stages, 1)}
        check_recipe(stages)
        for name, value in {"encoder": encoder, "output_dir": output_dir}.items():
            if not isinstance(value, str | PathLike | Tagger | None):
                raise NerDaError(f"--{name} is {value!r:.80}, and must be one name or folder.")
        if resume and output_dir is None:
            raise NerDaError("--resume needs the --output_dir of the run to go on with.")
        if max_pieces is not None and max_pieces < 16:
            raise NerDaError(f"--max_pieces is {max_pieces}, and must be at least 16.")
        if not 0 <= seed < 2**32:
            raise NerDaError(f"The seed is {seed}, and must be from 0 to {2**32 - 1}.")
        self.stages, self.encoder, self.output_dir, self.resume = dict(stages), encoder, output_dir, resume
        self.keep_types, self.max_pieces, self.examples = keep_types, max_pieces, examples or []
        self.wandb, self.log_predictions, self.checkpoint_seconds = wandb, log_predictions, checkpoint_seconds
        self.wandb_group, self.report = wandb_group, report
        self.seed, self.trainer, self.data = seed, dict(trainer or {}), data
        self.trainer_config: dict[str, Any] = {}  # The loggers and callbacks as a config gave them.

    @staticmethod
    def from_config(*configs: str | PathLike[str] | Mapping[str, Any], **settings: Any) -> Pipeline:
        """The pipeline of presets or files, with `settings` over them, nested as in a config file."""
        from ner_da.pipeline.parser import FitCLI

        data = settings.pop("data") if isinstance(settings.get("data"), NERDataModule) else None
        trainer = dict(settings.pop("trainer", None) or {})
        objects = {key: trainer.pop(key) for key in list(trainer) if not _is_config(trainer[key])}
        with quiet_lightning():
            recipe = load_configs([*configs, {**settings, "trainer": trainer}])
            pipeline = FitCLI({**recipe, "data": {}} if data else recipe).pipeline
        pipeline.trainer |= objects
        pipeline.data = data or pipeline.data
        return pipeline

    def fit(self, data: NERDataModule | None = None) -> Run:
        """Checks everything, runs the stages, scores the test data and writes the run folder."""
        data = data or self.data
        if not isinstance(data, NERDataModule):
            raise NerDaError(
                "Pipeline.fit needs a DataModule, such as CrossDomainDataModule(source, target)."
            )
        with quiet_lightning(), first_process_speaks(), interruptible():
            trainers = Trainers(self.trainer)
            if self.output_dir is not None and is_first_process():
                RunFolder(Path(self.output_dir).expanduser()).refuse_if_taken(self.resume)
            tracker = Tracker(trainers.given_loggers, self.wandb, self.log_predictions, self.wandb_group)
            state = self.start(data)
            check_stages(self.stages, state)
            config = config_of(self, data, self.encoder or state.models[MAIN].about["encoder"])
            return trainers.launch(lambda: Fitting(self, state, config, trainers, tracker).run())

    def start(self, data: NERDataModule) -> State:
        """The state before the first stage."""
        loaded = data.load(self.seed)
        state = State(loaded, dict(loaded.sets), seed=self.seed, keep_types=self.keep_types)
        torch.manual_seed(self.seed)
        tagger = first_tagger(self.encoder, state)
        tagger.max_pieces = min(self.max_pieces or tagger.max_pieces, tagger.network.encoder.max_pieces)
        state.start_from(tagger)
        return state

    def execute(self, stage: Stage, state: State) -> None:
        """Runs one stage. A comparison replaces this to reuse a result."""
        stage.run(state)

    def show(self, run: Run) -> None:
        print_summary(run.metrics, run.tagger.predict(self.examples))
        report = f", and the report in {run.folder / 'report.html'}" if self.report else ""
        log.info(f"The model is in {run.folder / 'model'}{report}.")


def _is_config(value: Any) -> bool:
    """Whether it is a value of a config file, rather than an object such as a logger."""
    return all(map(_is_config, value)) if isinstance(value, list) else plain(value) == value
