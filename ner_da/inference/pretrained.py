"""Models of the transformers library as taggers: bare encoders, and token classifiers with their head."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from pickle import UnpicklingError
from typing import Any

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file, save_model
from torch import nn
from transformers import AutoConfig, AutoModel, AutoModelForTokenClassification, AutoTokenizer
from transformers.utils import logging

from ner_da.datamodules.tokenizer import WordTokenizer
from ner_da.errors import NerDaError
from ner_da.inference.tagger import Tagger
from ner_da.nn.bilstm import BiLSTMConfig, BiLSTMModel
from ner_da.nn.encoder import Encoder
from ner_da.nn.network import Head, Network

BILSTM = "bilstm"

_OPENING, _CONTINUING = "BSU", "IMEL"


@contextmanager
def loading_quietly(name: str) -> Iterator[None]:
    """Silences transformers' reports of unused weights, and turns its failures into one clear message."""
    verbosity = logging.get_verbosity()
    logging.set_verbosity_error()
    logging.set_tqdm_hook(lambda bar, args, options: bar(*args, **{**options, "disable": True}))
    try:
        yield
    except (OSError, ValueError, RuntimeError, SafetensorError, UnpicklingError) as error:
        reason = str(error).strip().partition("\n")[0]
        raise NerDaError(
            f"Cannot load the model {name!r}: {reason}\nGive a folder with a model in it, or the name of "
            "one on huggingface.co, which must be reachable the first time."
        ) from error
    finally:
        logging.set_verbosity(verbosity)
        logging.set_tqdm_hook(None)


def load_pretrained(source: str, name: str) -> Tagger:
    """The model at `source`, a folder or a hub name, which the user knows as `name`."""
    with loading_quietly(name):
        config = AutoConfig.from_pretrained(source, trust_remote_code=False)
        if config.is_encoder_decoder:
            raise ValueError("it is an encoder-decoder, and ner-da needs an encoder such as BERT.")
        pieces = AutoTokenizer.from_pretrained(source, trust_remote_code=False)
        if not pieces.is_fast or len(pieces) <= len(pieces.all_special_ids):
            raise ValueError("it has no tokenizer.json or vocabulary that the tokenizers library reads.")
        tokenizer = WordTokenizer.from_transformers(pieces)
        if not any(kind.endswith("ForTokenClassification") for kind in config.architectures or ()):
            encoder = Encoder(_without_pooler(_complete(AutoModel, source)), adds_case=tokenizer.ignores_case)
            return Tagger(Network(encoder, Head(encoder.width, [])), tokenizer, about={"encoder": name})
        model = _complete(AutoModelForTokenClassification, source)
    head = _imported_head(name, model.classifier, config.id2label)
    encoder = Encoder(_without_pooler(model.base_model), getattr(model, "head", None), tokenizer.ignores_case)
    return Tagger(Network(encoder, head), tokenizer, is_trained=True, about={"encoder": name})


def new_bilstm(words: Iterable[str]) -> Tagger:
    """An untrained BiLSTM tagger with a vocabulary of these words."""
    tokenizer = WordTokenizer.from_words(words)
    encoder = Encoder(BiLSTMModel(BiLSTMConfig(tokenizer.backend.get_vocab_size())))
    return Tagger(Network(encoder, Head(encoder.width, [])), tokenizer, about={"encoder": BILSTM})


def save_encoder(encoder: Encoder, folder: Path) -> None:
    encoder.model.config.to_json_file(folder / "config.json")
    save_model(encoder.model, str(folder / "model.safetensors"), metadata={"format": "pt"})
    for name, part in {"neck": encoder.neck, "cases": encoder.cases}.items():
        if part is not None:
            save_model(part, str(folder / f"{name}.safetensors"))


def load_encoder(folder: Path) -> Encoder:
    with loading_quietly(str(folder)):
        model = _without_pooler(_complete(AutoModel, folder, use_safetensors=True))
        neck = None
        if (folder / "neck.safetensors").exists():
            with torch.device("meta"):
                neck = AutoModelForTokenClassification.from_config(model.config).head
            neck.load_state_dict(load_file(folder / "neck.safetensors"), assign=True)
    encoder = Encoder(model, neck, adds_case=(folder / "cases.safetensors").exists())
    if encoder.cases is not None:
        encoder.cases.load_state_dict(load_file(folder / "cases.safetensors"))
    return encoder


def _complete(kind: Any, source: str | Path, **options: Any) -> Any:
    """The model in fp32. transformers would fill the weights that its files lack with random numbers."""
    model, report = kind.from_pretrained(
        source, dtype=torch.float32, trust_remote_code=False, output_loading_info=True, **options
    )
    if missing := sorted(name for name in report["missing_keys"] if "pooler" not in name):
        raise ValueError(f"its files lack {len(missing)} of its weights, such as {missing[0]}.")
    return model


def _without_pooler(model: Any) -> Any:
    if getattr(model, "pooler", None) is not None:
        model.pooler = None
    return model


def _imported_head(name: str, classifier: nn.Linear, labels: Mapping[int, str]) -> Head:
    """The classifier's rows, sorted into BIO tags by their names, in any tag scheme."""
    outside = [row for row, label in labels.items() if label.upper() == "O"]
    if not outside:
        raise NerDaError(
            f"The labels of {name} ({', '.join(list(labels.values())[:4])}, …) are not entity tags: none is "
            "'O'. Name them in the id2label of its config.json, as O, B-PER, I-PER and so on."
        )
    rows: dict[str, tuple[list[int], list[int]]] = {}
    for row, label in sorted(labels.items()):
        if row not in outside:
            has_prefix = label[1:2] in ("-", "_") and label[0].upper() in _OPENING + _CONTINUING
            continues = not has_prefix or label[0].upper() in _CONTINUING
            rows.setdefault(label[2:] if has_prefix else label, ([], []))[continues].append(row)
    tags = [tag for opening, inside in rows.values() for tag in (opening or inside, inside or opening)]
    head = Head.from_rows(classifier, list(rows), [outside, *tags])
    with torch.no_grad():
        for number, (opening, inside) in enumerate(rows.values()):
            if not (opening and inside):  # One tag for both: neighbours of a type form one entity.
                head.crf.transitions[2 * number + 1 : 2 * number + 3, 2 * number + 1] = -10.0
    return head
