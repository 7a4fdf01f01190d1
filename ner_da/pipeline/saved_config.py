"""config.yaml: what reruns a fit from any folder, and what tells whether a resumed fit is the same one."""

from __future__ import annotations

import functools
import inspect
import os
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import yaml
from jsonargparse import ArgumentParser

from ner_da.configurable import plain
from ner_da.data.corpora import find_corpus
from ner_da.datamodules.base import NERDataModule
from ner_da.datamodules.cross_domain import CrossDomainDataModule
from ner_da.pipeline.arguments import DATA_NAMES
from ner_da.pipeline.recipes import Config
from ner_da.stages.base import Stage

if TYPE_CHECKING:
    from ner_da.pipeline.pipeline import Pipeline

# A run may go on with other hardware and logging, but not with another experiment.
_EXPERIMENT = ("seed_everything", "encoder", "keep_types", "max_pieces", "data", "stages")
_TRAINER_EXPERIMENT = {"precision", "max_steps", "max_epochs", "accumulate_grad_batches", "gradient_clip_val"}
_SETTINGS = ("keep_types", "max_pieces", "wandb", "log_predictions", "wandb_group", "report")


def config_of(pipeline: Pipeline, data: NERDataModule | None = None, encoder: Any = None) -> Config:
    """Every setting, defaults included, with paths in full. `data` and `encoder` replace the pipeline's."""
    data = data or pipeline.data
    config = {"seed_everything": pipeline.seed, "encoder": _absolute(plain(encoder or pipeline.encoder))}
    config |= {name: getattr(pipeline, name) for name in (*_SETTINGS, "checkpoint_seconds", "examples")}
    described = _with_absolute_data(data.as_config()) if data else {}
    config["data"] = described["init_args"] if type(data) is CrossDomainDataModule else described
    config["stages"] = {name: _stage_config(stage) for name, stage in pipeline.stages.items()}
    simple = {key: value for key, value in pipeline.trainer.items() if isinstance(value, str | int | float)}
    config["trainer"] = {**pipeline.trainer_config, **simple}
    used = [*pipeline.stages.values(), data, getattr(data, "target", None), *getattr(data, "sources", ())]
    if folders := sorted({folder for part in used if (folder := _import_folder(type(part)))}):
        config["import_paths"] = folders
    return config


def as_yaml(config: Mapping[str, Any]) -> str:
    return yaml.safe_dump(dict(config), sort_keys=False, allow_unicode=True)


def experiment_changes(old: Mapping[str, Any], new: Mapping[str, Any]) -> list[str]:
    return _changes(_experiment(old), _experiment(new))


def _stage_config(stage: Stage) -> Config:
    config = stage.as_config()
    kind: type = type(stage)
    settings = {**_defaults(kind), **config["init_args"]}
    settings.pop("tagger", None)
    # A word such as `source` names a set, even if a folder of that name is at hand.
    paths = {
        key: _absolute(value)
        for key, value in settings.items()
        if isinstance(value, str) and (not value.isidentifier() or os.path.exists(f"{value}/config.json"))  # noqa: PTH110
    }
    return {**config, "init_args": {**settings, **paths}}


@functools.cache
def _defaults(kind: type) -> dict[str, Any]:
    """Including those of the base classes that take the stage's `**kwargs`."""
    parser = ArgumentParser()
    parser.add_class_arguments(kind, skip={"tagger"}, fail_untyped=False)
    return plain(parser.get_defaults().as_dict())


def _with_absolute_data(module: Config) -> Config:
    files = {key: _absolute(x) for key, x in module["init_args"].items() if key in ("train", *DATA_NAMES)}
    return {**module, "init_args": {**module["init_args"], **files}}


def _absolute(value: Any) -> Any:
    if isinstance(value, list):
        return list(map(_absolute, value))
    if isinstance(value, dict) and "class_path" in value:
        return _with_absolute_data(value)
    if not isinstance(value, str) or not value:
        return value
    if not os.path.exists(value):  # noqa: PTH110 (Path.exists raises on text that cannot be a path.)
        parts = [part.strip() for part in value.split(",")]
        return (
            ",".join(map(_absolute, parts)) if len(parts) > 1 and any(map(os.path.exists, parts)) else value
        )
    is_corpus = find_corpus(value) and Path(value).is_dir() and not Path(value, "config.json").exists()
    return value if is_corpus else str(Path(value).absolute())


def _import_folder(kind: type) -> str | None:
    """The folder from which a class that is not installed was imported."""
    package = kind.__module__.partition(".")[0]
    if package in ("ner_da", "builtins", "__main__") or not hasattr(sys.modules[kind.__module__], "__file__"):
        return None
    file = Path(inspect.getfile(kind)).absolute()
    depth = kind.__module__.count(".") + (file.stem == "__init__")
    folder = file.parents[min(depth, len(file.parents) - 1)]
    return None if folder.name in ("site-packages", "dist-packages") else str(folder)


def _experiment(config: Mapping[str, Any]) -> dict[str, Any]:
    trainer = {key: value for key, value in config.get("trainer", {}).items() if key in _TRAINER_EXPERIMENT}
    kept = {key: config[key] for key in _EXPERIMENT if key in config}
    return {**kept, "trainer": trainer, "the order of stages": list(config.get("stages", ()))}


def _changes(old: Any, new: Any, key: str = "") -> list[str]:
    if isinstance(old, Mapping) and isinstance(new, Mapping):
        # A later release may know settings that the saved config does not.
        names = {**old, **new} if key in (".trainer", ".data.type_map") else old
        return [line for name in names for line in _changes(old.get(name), new.get(name), f"{key}.{name}")]
    if old == new:
        return []
    return [f"{key[1:].replace('.init_args', '')} was {old!r:.80} and is now {new!r:.80}"]
