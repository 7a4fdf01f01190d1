"""A fit's one run in Weights & Biases. The client is imported only once it is asked for."""

import os
import re
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from pytorch_lightning.loggers import WandbLogger

from ner_da.data.example import Example
from ner_da.errors import NerDaError
from ner_da.evaluation.scores import spans
from ner_da.files import write_text
from ner_da.pipeline.folder import RunFolder
from ner_da.pipeline.run import Run

MAX_PREDICTIONS = 10_000

_VARIABLES = {"id": "WANDB_RUN_ID", "name": "WANDB_NAME", "dir": "WANDB_DIR", "group": "WANDB_RUN_GROUP"}
_LOCAL_MODES = ("offline", "dryrun", "disabled")
_FIX = "Run `wandb login`, set WANDB_API_KEY, or set WANDB_MODE=offline to log to the run folder alone."


def new_logger() -> WandbLogger:
    return WandbLogger(project=os.environ.get("WANDB_PROJECT") or "ner-da", save_dir=None)  # type: ignore[arg-type]


def require_login(logger: WandbLogger) -> None:
    """Looks for credentials without asking for them and without reaching the server."""
    import wandb

    if logger._offline or logger._wandb_init.get("mode") in _LOCAL_MODES or wandb.run is not None:
        return
    try:
        is_ready = wandb.setup().settings.mode in _LOCAL_MODES or wandb.login(prompt=False, verify=False)
    except (wandb.Error, ValueError) as error:
        raise NerDaError(f"Weights & Biases cannot be used: {error}. {_FIX}") from error
    if not is_ready:
        raise NerDaError(f"You are not logged in to Weights & Biases. {_FIX}")


@contextmanager
def opened(logger: WandbLogger, folder: RunFolder, group: str | None) -> Iterator[None]:
    """Starts a run and finishes it, unless the user has one open. A resumed fit goes on in the same run."""
    import wandb

    if wandb.run is not None:
        yield
        return
    id_file, given = folder.wandb_id, logger._wandb_init
    if not id_file.exists():
        write_text(id_file, secrets.token_hex(4))
    ours = {
        "id": id_file.read_text(),
        "name": folder.path.absolute().name,
        "dir": folder.path,
        "group": group,
    }
    unset = {key: x for key, x in ours.items() if not given.get(key) and _VARIABLES[key] not in os.environ}
    logger._wandb_init, logger._experiment = {**given, **unset}, None
    exit_code = 1
    try:
        try:
            logger.experiment  # noqa: B018 (The property starts the run.)
        except wandb.Error as error:
            raise NerDaError(f"Weights & Biases could not start a run: {error}. {_FIX}") from error
        yield
        exit_code = 0
    finally:
        wandb.finish(exit_code)
        logger._wandb_init, logger._experiment = given, None  # The logger can serve another fit.


def log_results(logger: WandbLogger, run: Run, step: int, with_predictions: bool) -> None:
    """Tables of scores by type, and perhaps of predictions."""
    columns = ["precision", "recall", "f1", "support"]
    by_stage = [
        [record["key"], name, *map(row.get, columns)]
        for record in run.metrics["stages"]
        if record["val"] and record["models"]
        for name, row in record["val"]["per_type"].items()
    ]
    if by_stage:
        logger.log_table("val/by_type", ["stage", "type", *columns], by_stage, step=step)
    if test := run.metrics["test"]:
        rows = [[name, *map(row.get, columns)] for name, row in test["per_type"].items()]
        logger.log_table("test/by_type", ["type", *columns], rows, step=step)
    if with_predictions and run.gold:
        rows = list(map(_prediction_row, run.gold[:MAX_PREDICTIONS], run.predicted))
        key = f"{'test' if test else 'val'}/predictions"
        logger.log_table(key, ["text", "gold", "predicted", "correct"], rows, step=step)


def log_model(logger: WandbLogger, run: Run) -> None:
    import wandb

    name = re.sub(r"[^\w.-]", "-", f"model-{logger.experiment.id}", flags=re.ASCII)
    model = wandb.Artifact(name, "model", metadata={"types": run.tagger.types, **run.tagger.about})
    # The saved model never changes, so the client need not copy it to its own folders first.
    model.add_dir(str(run.folder / "model"), skip_cache=True, policy="immutable")
    logger.experiment.log_artifact(model)


def _prediction_row(gold: Example, predicted: Example) -> list[Any]:
    sides = spans(gold, predicted)
    listed = [
        "; ".join(f"{gold.text[start:end]} ({label})" for start, end, label in sorted(s)) for s in sides
    ]
    return [gold.text, *listed, sides[0] == sides[1]]
