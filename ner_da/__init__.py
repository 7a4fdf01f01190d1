"""Named-entity taggers for a new domain. The public names load on first use, so importing is instant."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ner_da.api import *  # noqa: F403

# These load without Lightning, and all but Tagger and suggest without torch.
_LIGHT = {
    "Entity": "data.example",
    "Example": "data.example",
    "Examples": "data.example",
    "NerDaError": "errors",
    "ReadOptions": "data.readers",
    "Tagger": "inference.tagger",
    "load_corpus": "data.corpora",
    "read": "data.readers",
    "suggest": "inference.suggestion",
    "score": "evaluation.scores",
}


def __getattr__(name: str) -> Any:
    if name[:1].isupper() or name in ("__all__", *_LIGHT):
        module = import_module(f"ner_da.{_LIGHT.get(name, 'api')}")
        if hasattr(module, name):
            return getattr(module, name)
    raise AttributeError(f"module 'ner_da' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __getattr__("__all__")
