"""Objects that remember how they were made, so that a run built in Python has a config too."""

import inspect
from collections.abc import Mapping
from dataclasses import asdict, is_dataclass
from importlib import import_module
from os import PathLike, fspath
from typing import Any, Self

IN_PYTHON = " given in Python>"
"""How the stand-in for a value that a config cannot hold ends."""

_MAX_LISTED = 100


class Configurable:
    _arguments: tuple[tuple[Any, ...], dict[str, Any]]

    def __new__(cls, *args: Any, **kwargs: Any) -> Self:
        instance = super().__new__(cls)
        instance.__dict__["_arguments"] = args, kwargs
        return instance

    def as_config(self) -> dict[str, Any]:
        """The class and its arguments, as a config file would give them."""
        args, kwargs = self._arguments
        kind = type(self)
        parameters = inspect.signature(self.__init__).parameters  # type: ignore[misc]
        defaults = {name: each.default for name, each in parameters.items() if each.default is not each.empty}
        given = {**defaults, **dict(zip(parameters, args, strict=False)), **kwargs}
        is_ours = kind.__module__.startswith("ner_da.")
        is_public = is_ours and getattr(import_module("ner_da"), kind.__name__, None) is kind
        return {
            "class_path": f"{'ner_da' if is_public else kind.__module__}.{kind.__qualname__}",
            "init_args": {name: plain(value) for name, value in given.items()},
        }


def plain(value: Any) -> Any:
    """The value as YAML's own types. What a config cannot hold, such as examples in memory, is named."""
    if isinstance(value, Configurable):
        return value.as_config()
    if isinstance(value, PathLike):
        return fspath(value)
    if is_dataclass(value) and not isinstance(value, type):
        return plain(asdict(value))
    if isinstance(value, Mapping):
        return {plain(key): plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple) and len(value) <= _MAX_LISTED and not any(map(_is_example, value)):
        return [plain(item) for item in value]
    for kind in (bool, int, float, str):
        if isinstance(value, kind):
            return kind(value)  # YAML refuses subclasses, such as NumPy's floats.
    return None if value is None else f"<{type(value).__name__}{IN_PYTHON}"


def _is_example(value: Any) -> bool:
    return is_dataclass(value) or isinstance(value, Mapping)
