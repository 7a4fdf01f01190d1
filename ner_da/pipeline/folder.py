"""The run folder: what a fit leaves behind, and what lets it go on after a crash."""

import copy
import json
import os
import re
import shutil
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path
from typing import Any

import yaml
from filelock import FileLock, Timeout

from ner_da.data.example import Entity, Example
from ner_da.data.writers import write
from ner_da.errors import NerDaError
from ner_da.files import atomic, read_json, remove, write_json, write_text
from ner_da.inference.tagger import Tagger
from ner_da.pipeline.fingerprints import as_row
from ner_da.pipeline.saved_config import as_yaml, experiment_changes
from ner_da.stages.state import MAIN, State

FORMAT_VERSION = 1

# A user's ModelCheckpoint may write to checkpoints/ too, and its files must stay.
_OUR_CHECKPOINTS = re.compile(
    r"lock|progress\.json|wandb-id|[^.]+\.(model-\d+|set-\d+\.json|\d+\.ckpt)|\..+\.(partial|old)"
)


def new_run_path(parent: str = "runs") -> Path:
    """A folder of this moment's name that no other run has."""
    stamp = time.strftime("%Y%m%d-%H%M%S")
    for number in count(1):
        path = Path(parent, stamp if number == 1 else f"{stamp}-{number}")
        try:
            path.mkdir(parents=True)
        except FileExistsError:
            continue
        break
    return path


def load_model(folder: Path, state: State, precision: str) -> Tagger:
    """A model that the run saved. If it were missing, a relative `run/model` would pass for a hub name."""
    return Tagger.load(folder.absolute(), state.device, precision)


def _link_folder(source: Path, target: Path) -> None:
    """Copies a saved model within a run. Its files never change, so hard links do, and need no space."""
    with atomic(target) as scratch:
        try:
            shutil.copytree(source, scratch, copy_function=os.link)
        except OSError:  # The file system has no hard links.
            remove(scratch)
            shutil.copytree(source, scratch)


class RunFolder:
    """`checkpoints/progress.json` names the files that make up the state after the last finished stage."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.model, self.config, self.metrics = path / "model", path / "config.yaml", path / "metrics.json"
        self.report, self.checkpoints = path / "report.html", path / "checkpoints"
        self._progress_file = self.checkpoints / "progress.json"
        self.wandb_id = self.checkpoints / "wandb-id"
        self.progress: dict[str, Any] = {}

    def stage(self, name: str) -> Path:
        return self.path / "stages" / name

    def notes(self, name: str) -> dict[str, Any]:
        file = self.stage(name) / "notes.json"
        return read_json(file) if file.exists() else {}

    def refuse_if_taken(self, resume: bool) -> None:
        nearest = next(path for path in (self.path, *self.path.absolute().parents) if path.exists())
        if not nearest.is_dir() or not os.access(nearest, os.W_OK):
            cause = "cannot be written to" if nearest.is_dir() else "is a file"
            raise NerDaError(f"{nearest} {cause}. Give --output_dir a new folder.")
        found = {entry.name for entry in self.path.glob("*") if not entry.name.endswith(".partial")}
        if {entry.name for entry in self.checkpoints.glob("*")} <= {"lock"}:
            found.discard(self.checkpoints.name)
        is_run = self._saved_config() is not None
        if found and not (resume and is_run):
            fix = ", or pass --resume to go on with that run" if is_run else ""
            raise NerDaError(
                f"{self.path} is not empty, and a fit overwrites nothing. Choose another --output_dir{fix}."
            )

    def _saved_config(self) -> Mapping[str, Any] | None:
        """None unless a fit wrote it: other tools' folders have a config.yaml and checkpoints too."""
        try:
            config = yaml.safe_load(self.config.read_bytes())
        except (OSError, yaml.YAMLError):
            return None
        return config if isinstance(config, dict) and {"stages", "checkpoint_seconds"} <= {*config} else None

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Keeps other fits out. Afterwards, a finished run loses its checkpoints."""
        self.checkpoints.mkdir(parents=True, exist_ok=True)
        try:
            lock = FileLock(self.checkpoints / "lock").acquire(timeout=0)
        except Timeout:
            raise NerDaError(f"Another fit is running in {self.path}. Wait for it to end.") from None
        try:
            with lock:
                yield
        finally:
            if self.metrics.exists():
                self._tidy()

    def open(self, config: Mapping[str, Any], data: str, resume: bool) -> dict[str, Any]:
        """Starts the run, or checks that it is the one that was started. Returns its progress."""
        self.refuse_if_taken(resume)
        progress: dict[str, Any] = {
            "format_version": FORMAT_VERSION,
            "data": data,
            "models": {},
            "sets": {},
            "done": [],
        }
        if (saved := self._saved_config()) is None:
            write_text(self.config, as_yaml(config))
        elif changes := experiment_changes(saved, config):
            raise NerDaError(
                f"Cannot resume {self.path}: its config changed ({'; '.join(changes[:5])}). "
                "Resume with --output_dir and --resume alone, or start a run in a new folder."
            )
        for file in (self._progress_file, self.metrics):
            if file.exists():
                try:
                    progress = read_json(file)
                except ValueError:
                    raise self._damaged(file) from None
        if progress["format_version"] > FORMAT_VERSION:
            raise NerDaError(f"{self.path} was written by a newer ner-da. Upgrade to go on with it.")
        if progress["data"] != data:
            raise NerDaError(f"Cannot resume {self.path}: its data changed. Restore it, or start a new run.")
        if not self.metrics.exists():
            write_json(self._progress_file, progress)
        return progress

    def restore(self, state: State, precision: str) -> None:
        try:
            for name, place in self.progress["models"].items():
                state.models[name] = load_model(self.checkpoints / place, state, precision)
            for name, place in self.progress["sets"].items():
                state.sets[name] = [_from_row(row) for row in read_json(self.checkpoints / place)]
        except (NerDaError, FileNotFoundError, ValueError) as error:
            self.progress = {}  # Nothing of it may be published as the last good model.
            raise self._damaged(self.checkpoints / place) from error
        state.finished = self.progress.get("finished", [])
        state.logged_steps = self.progress.get("logged_steps", 0)

    def _damaged(self, path: Path) -> NerDaError:
        remedy = path if path == self.metrics else self.checkpoints
        return NerDaError(
            f"Cannot resume {self.path}: {path} is damaged. "
            f"Delete {remedy}, and --resume starts the run again."
        )

    def commit(self, name: str, state: State, models: list[str], sets: list[str]) -> dict[str, Any]:
        """Saves what a stage wrote, and only then counts it as done. Returns the new progress."""
        progress = copy.deepcopy(self.progress)
        for number, model in enumerate(models):
            progress["models"][model] = place = f"{name}.model-{number}"
            state.models[model].save(self.checkpoints / place, overwrite=True)
        for number, key in enumerate(sets):
            progress["sets"][key] = place = f"{name}.set-{number}.json"
            write_text(self.checkpoints / place, json.dumps(list(map(as_row, state.sets[key]))))
            with (
                atomic(self.stage(name) / f"{key}.jsonl") as scratch,
                scratch.open("w", encoding="utf-8") as file,
            ):
                write(state.sets[key], file)
        if state.notes:
            write_json(self.stage(name) / "notes.json", state.notes)
        progress["done"].append(name)
        progress |= {"finished": state.finished, "logged_steps": state.logged_steps}
        write_json(self._progress_file, progress)
        needed = {"lock", self._progress_file.name, self.wandb_id.name}
        self._remove_checkpoints({*needed, *progress["models"].values(), *progress["sets"].values()})
        return progress

    def publish_model(self) -> bool:
        """Makes the last finished stage's main model the run's `model/`, if there is one."""
        place = self.progress.get("models", {}).get(MAIN)
        if place and not self.metrics.exists():
            _link_folder(self.checkpoints / place, self.model)
        return bool(place)

    def _remove_checkpoints(self, needed: set[str]) -> None:
        for entry in self.checkpoints.iterdir():
            if entry.name not in needed and _OUR_CHECKPOINTS.fullmatch(entry.name):
                remove(entry)

    def _tidy(self) -> None:
        self._remove_checkpoints(set())
        with suppress(OSError):  # It holds files of the user's.
            self.checkpoints.rmdir()
        for leftover in (*self.path.rglob(".*.partial"), *self.path.glob(".*.old")):
            remove(leftover)


def _from_row(row: list[Any]) -> Example:
    text, starts, ends, entities, annotated = row
    known = None if annotated is None else frozenset(annotated)
    return Example(text, tuple(starts), tuple(ends), tuple(Entity(*entity) for entity in entities), known)
