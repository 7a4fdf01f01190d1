"""What a fit tells its loggers: one run, with a rising step and metrics named by stage."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pytorch_lightning.loggers import CSVLogger, Logger, WandbLogger

from ner_da.evaluation.scores import Score
from ner_da.pipeline.run import Run


class Tracker:
    """The user's loggers, or else a CSV file; and Weights & Biases only when asked for."""

    def __init__(self, given: Any, folder: Path, wandb: bool, log_predictions: bool) -> None:
        if given is None or given is True:
            given = CSVLogger(folder, name="logs")
        self.loggers: list[Logger] = [given] if isinstance(given, Logger) else list(given or [])
        if wandb and not any(isinstance(logger, WandbLogger) for logger in self.loggers):
            self.loggers.append(WandbLogger(name=folder.name, save_dir=folder, project="ner-da"))
        self.log_predictions = log_predictions

    def start(self, config: Mapping[str, Any]) -> None:
        for logger in self.loggers:
            logger.log_hyperparams(dict(config))

    def log_score(self, prefix: str, score: Score, step: int) -> None:
        for logger in self.loggers:
            logger.log_metrics(
                {f"{prefix}{name}": score[name] for name in ("f1", "precision", "recall")}, step
            )

    def finish(self, run: Run | None) -> None:
        """`run` is None if the fit failed."""
        for logger in self.loggers:
            logger.finalize("success" if run else "failed")
