"""What a fit tells its loggers: one run, with a rising step and metrics named by stage."""

from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

from pytorch_lightning.loggers import CSVLogger, Logger, WandbLogger

from ner_da.errors import NerDaError
from ner_da.evaluation.scores import Score
from ner_da.pipeline import wandb_run
from ner_da.pipeline.console import is_first_process
from ner_da.pipeline.folder import RunFolder
from ner_da.pipeline.run import Run


class Tracker:
    """The user's loggers, or else a CSV file; and Weights & Biases only when asked for.

    Args:
        given: The Trainer's `logger` argument.
    """

    def __init__(self, given: Any, wandb: bool, log_predictions: bool, group: str | None) -> None:
        self.writes_csv = given is None or given is True
        self.loggers: list[Logger] = []
        if given and not self.writes_csv:
            self.loggers = [given] if isinstance(given, Logger) else list(given)
        self.wandb = next((logger for logger in self.loggers if isinstance(logger, WandbLogger)), None)
        if wandb and self.wandb is None:
            self.wandb = wandb_run.new_logger()
            self.loggers.append(self.wandb)
        if log_predictions and self.wandb is None:
            raise NerDaError("--log_predictions sends sentences to Weights & Biases, so it needs --wandb.")
        if self.wandb is not None and is_first_process():
            wandb_run.require_login(self.wandb)
        self.log_predictions, self.group = log_predictions, group

    @contextmanager
    def tracking(self, folder: RunFolder, config: Mapping[str, Any]) -> Iterator[list[Logger]]:
        """Opens the loggers for the block, and tells them how it ended."""
        if self.writes_csv:
            self.loggers.insert(0, CSVLogger(folder.path, name="logs"))
        with ExitStack() as stack:
            if self.wandb is not None and is_first_process():
                stack.enter_context(wandb_run.opened(self.wandb, folder, self.group))
            for logger in self.loggers:
                logger.log_hyperparams(_without_private_parts(config))
            try:
                yield self.loggers
            except BaseException:
                with suppress(OSError):  # The failure may be a full disk.
                    self._finalize("failed")
                raise
            self._finalize("success")

    def log_score(self, prefix: str, score: Score, step: int) -> None:
        for logger in self.loggers:
            logger.log_metrics({prefix + name: score[name] for name in ("f1", "precision", "recall")}, step)

    def log_run(self, run: Run, step: int, with_model: bool) -> None:
        if run.metrics["test"]:
            self.log_score("test/", run.metrics["test"], step)
        if self.wandb is not None:
            wandb_run.log_results(self.wandb, run, step, self.log_predictions)
            if with_model:
                wandb_run.log_model(self.wandb, run)

    def _finalize(self, status: str) -> None:
        for logger in self.loggers:
            logger.finalize(status)


def _without_private_parts(config: Mapping[str, Any]) -> dict[str, Any]:
    """A config can hold the user's texts, and a logger's arguments can hold a key."""
    data = dict(config["data"])
    if isinstance(data.get("unlabeled"), list):
        data["unlabeled"] = f"a list of {len(data['unlabeled'])}"
    trainer = {name: value for name, value in config["trainer"].items() if name != "logger"}
    return {
        **{key: value for key, value in config.items() if key != "examples"},
        "data": data,
        "trainer": trainer,
    }
