"""Named-entity taggers for a new domain. The public names load on first use, so importing is instant."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ner_da.api import *  # noqa: F403

# These load without Lightning, and all but Tagger without torch.
_LIGHT = {
    "Entity": "data.example",
    "Example": "data.example",
    "Examples": "data.example",
    "NerDaError": "errors",
    "Tagger": "inference.tagger",
}


def __getattr__(name: str) -> Any:
    if name[:1].isupper() or name == "__all__":
        module = import_module(f"ner_da.{_LIGHT.get(name, 'api')}")
        if hasattr(module, name):
            return getattr(module, name)
    raise AttributeError(f"module 'ner_da' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __getattr__("__all__")
