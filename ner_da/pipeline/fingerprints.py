"""Digests that tell whether code, data and weights are the same as before."""

import functools
import hashlib
import inspect
import json
import zlib
from collections.abc import Iterable
from importlib.metadata import version
from pathlib import Path
from typing import Any

from ner_da.data.example import Example
from ner_da.datamodules.base import Data
from ner_da.inference.tagger import Tagger


def digest(*values: Any) -> str:
    return hashlib.sha256(json.dumps(values, sort_keys=True, default=str).encode()).hexdigest()[:20]


def as_row(example: Example) -> list[Any]:
    """Everything about an example that training or scoring can see, as JSON values."""
    annotated = None if example.annotated is None else sorted(example.annotated)
    return [example.text, example.starts, example.ends, example.entities, annotated]


def of_examples(examples: Iterable[Example]) -> str:
    running = hashlib.sha256()
    for example in examples:
        running.update(json.dumps(as_row(example)).encode())
    return running.hexdigest()[:20]


def of_data(data: Data) -> str:
    sets = {name: of_examples(examples) for name, examples in data.sets.items()}
    return digest(sets, data.target_types, of_examples(data.val), of_examples(data.test))


def of_tagger(tagger: Tagger) -> str:
    """An untrained head is left out: it is random, and the first stage replaces it."""
    module = tagger.network if tagger.is_trained else tagger.network.encoder
    weights = [zlib.crc32(weight.detach().cpu().contiguous().numpy().data) for weight in module.parameters()]
    vocabulary = sorted(tagger.tokenizer.backend.get_vocab())
    return digest(weights, vocabulary, tagger.network.head.types, tagger.max_pieces)


def of_code(stages: Iterable[object]) -> str:
    """This package, the libraries that do the arithmetic, and the files of the user's own stages."""
    own = [type(stage) for stage in stages if not type(stage).__module__.startswith("ner_da.")]
    return digest(_of_package(), [Path(inspect.getfile(kind)).read_bytes() for kind in own])


@functools.cache
def _of_package() -> str:
    sources = [file.read_bytes() for file in sorted(Path(__file__).parent.parent.rglob("*.py"))]
    return digest(sources, version("torch"), version("transformers"))
