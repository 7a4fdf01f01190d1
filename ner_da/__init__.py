"""Named-entity taggers for a new domain. The public names load on first use, so importing is instant."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ner_da.api import *  # noqa: F403


def __getattr__(name: str) -> Any:
    if name in ("Entity", "Example"):
        return getattr(import_module("ner_da.data.example"), name)
    raise AttributeError(f"module 'ner_da' has no attribute {name!r}")
