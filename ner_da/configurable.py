"""Objects that remember how they were made, so that a run built in Python has a config too."""

import inspect
from dataclasses import asdict, is_dataclass
from os import PathLike, fspath
from typing import Any, Self


class Configurable:
    _arguments: tuple[tuple[Any, ...], dict[str, Any]]

    def __new__(cls, *args: Any, **kwargs: Any) -> Self:
        instance = super().__new__(cls)
        instance.__dict__["_arguments"] = args, kwargs
        return instance

    def as_config(self) -> dict[str, Any]:
        """The class and its arguments, as a config file would give them."""
        args, kwargs = self._arguments
        names = list(inspect.signature(self.__init__).parameters)  # type: ignore[misc]
        given = {**dict(zip(names, args, strict=False)), **kwargs}
        path = f"{type(self).__module__}.{type(self).__qualname__}"
        return {"class_path": path, "init_args": plain(given)}


def plain(value: Any) -> Any:
    """The value as YAML's own types. What a config cannot hold, such as examples in memory, is named."""
    if isinstance(value, Configurable):
        return value.as_config()
    if isinstance(value, PathLike):
        return fspath(value)
    if is_dataclass(value) and not isinstance(value, type):
        return plain(asdict(value))
    if isinstance(value, dict) and "text" not in value and "tokens" not in value:
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple) and len(value) <= 100 and not any(map(is_dataclass, value)):
        return [plain(item) for item in value]
    if value is None or isinstance(value, str | int | float):
        return value
    return f"<{type(value).__name__} given in Python>"
