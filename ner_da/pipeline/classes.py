"""The stages and DataModules that a config names by `class_path`."""

import inspect
import sys
from collections.abc import Mapping
from datetime import date
from importlib import import_module
from pathlib import Path
from typing import Any, TypeVar

import ner_da
from ner_da.configurable import IN_PYTHON
from ner_da.data.readers import ReadOptions
from ner_da.datamodules.base import NERDataModule
from ner_da.errors import NerDaError, choices

T = TypeVar("T")


def allow_imports(folders: Any) -> None:
    """Lets configs name classes in these folders and in the working one. Installed packages come first."""
    folders = folders if isinstance(folders, list) else [folders]
    sys.path += [folder for folder in map(str, (Path.cwd(), *folders)) if folder not in sys.path]


def import_class(path: Any, base: type[T], where: str) -> type[T]:
    """The subclass of `base` at a dotted path. A bare name is one of ner-da's."""
    module, _, name = str(path).rpartition(".")
    if module == "__main__" and not hasattr(sys.modules[module], name):
        raise NerDaError(f"{where} is {name}, a class of the script that made this config. Run that script.")
    try:
        found = getattr(import_module(module or "ner_da"), name, None)
    except (ImportError, SyntaxError, TypeError) as error:
        fix = "Write MODULE.CLASS, of a module that is installed or in the working directory."
        raise NerDaError(f"{where} is {path!r}, which cannot be imported: {error}. {fix}") from None
    if found is None and module not in ("", "ner_da"):
        raise NerDaError(f"{where} is {path!r}, but the module {module} has no {name}.")
    if not (inspect.isclass(found) and issubclass(found, base)):
        public = {other: getattr(ner_da, other) for other in dir(ner_da)}
        known = [other for other, kind in public.items() if inspect.isclass(kind) and issubclass(kind, base)]
        raise NerDaError(f"{where} is {path!r}, which is no {base.__name__}. {choices(name, known)}")
    return found


def build_input(value: Any, option: str) -> Any:
    """What a config gives as data, an encoder or a folder: names as text, and DataModules as objects."""
    if isinstance(value, str) and value.endswith(IN_PYTHON):
        raise NerDaError(f"The config's {option} is {value}, which a file cannot hold. Give --{option}.")
    if isinstance(value, int | float | date):  # YAML's reading of a file called 2024
        return str(value)
    if isinstance(value, list) and all(isinstance(item, str | int | float | Mapping) for item in value):
        return [build_input(item, option) for item in value]
    if not (isinstance(value, Mapping) and {"class_path", "init_args"} & value.keys()):
        return value
    if "class_path" not in value:
        raise NerDaError(f"--{option} has settings but no class. Give --{option}.class_path.")
    kind = import_class(value["class_path"], NERDataModule, f"--{option}")
    arguments = {**value, **(value.get("init_args") or {})}
    arguments = {key: item for key, item in arguments.items() if key not in ("class_path", "init_args")}
    arguments |= {key: build_input(arguments[key], option) for key in {"train", "val", "test"} & {*arguments}}
    try:
        if isinstance(arguments.get("reading"), Mapping):
            arguments["reading"] = ReadOptions(**arguments["reading"])
        return kind(**arguments)
    except TypeError as error:
        raise NerDaError(f"--{option} cannot be built: {error}.") from None
