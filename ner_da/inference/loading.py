"""From a name to a tagger, whatever kind of model the name stands for."""

from contextlib import suppress
from os import PathLike
from pathlib import Path
from typing import Any

import torch

from ner_da.errors import NerDaError, choices
from ner_da.inference.exported import GRAPH, ExportedTagger, OnnxEncoder
from ner_da.inference.storage import MANIFEST, read_saved
from ner_da.inference.tagger import Tagger
from ner_da.nn.network import Network
from ner_da.nn.precision import PRECISIONS, default_device

_SHORT_PRECISIONS = {
    "32": "32-true",
    "fp32": "32-true",
    "bf16": "bf16-mixed",
    "16": "16-mixed",
    "fp16": "16-mixed",
}


def load_tagger(
    name: str | PathLike[str], device: str | torch.device | None, precision: str | None
) -> Tagger:
    if precision is not None:
        precision = _SHORT_PRECISIONS.get(str(precision).lower(), precision)
        if precision not in PRECISIONS:
            known = choices(str(precision), ["32", "bf16", "16"])
            raise NerDaError(
                f"Unknown precision {precision!r}. {known} For int8, use `ner-da export --int8`."
            )
    chosen = None if device is None else _usable(device)
    tagger = _load(str(name))
    if not tagger.is_trainable and precision not in (None, "32-true"):
        raise NerDaError(f"{name} is an export, whose number format is fixed. Leave out the precision.")
    tagger.precision = precision
    return tagger.to(chosen or (default_device() if tagger.is_trainable else "cpu"))


def _usable(device: str | torch.device) -> torch.device:
    try:
        return torch.zeros(1, device=device).device
    except (RuntimeError, AssertionError, ImportError):
        known = ["cpu", *(f"cuda:{number}" for number in range(torch.cuda.device_count()))]
        raise NerDaError(f"There is no device {str(device)!r} here. {choices(str(device), known)}") from None


def _load(name: str) -> Tagger:
    path = Path(name).expanduser()
    if path.is_dir():
        return _from_folder(path, name)
    if path.exists():
        raise NerDaError(f"{name} is a file. Give the folder of a model, or its name on the hub.")
    return _from_hub(name)


def _from_hub(name: str) -> Tagger:
    """A cached copy comes first: asking the hub about each file takes minutes when it cannot be reached."""
    from huggingface_hub import hf_hub_download, snapshot_download, try_to_load_from_cache
    from huggingface_hub.errors import EntryNotFoundError, HFValidationError

    try:
        cached = [try_to_load_from_cache(name, file) for file in (MANIFEST, "config.json")]
    except HFValidationError:
        raise NerDaError(f"No model {name!r}: there is no such folder, and it is not a hub name.") from None
    if file := next((file for file in cached if isinstance(file, str)), None):
        with suppress(NerDaError):  # Its download may have been cut short.
            return _from_folder(Path(file).parent, name)
    try:
        manifest = hf_hub_download(name, MANIFEST)
    except (EntryNotFoundError, OSError):
        from ner_da.inference.pretrained import load_pretrained

        return load_pretrained(name, name)  # transformers will say if the model itself cannot be had.
    with suppress(OSError):  # What could not be fetched is named as missing below.
        snapshot_download(name, allow_patterns=["*.json", "*.safetensors", f"{GRAPH}*"])
    return _from_folder(Path(manifest).parent, name)


def _from_folder(path: Path, name: str) -> Tagger:
    folder = next((folder for folder in (path, path / "model") if (folder / MANIFEST).is_file()), None)
    if folder is None:
        if (path / "head.safetensors").exists():
            raise NerDaError(
                f"The model is damaged: {path / MANIFEST} is missing. Copy or download it again."
            )
        if not (path / "config.json").exists():
            raise NerDaError(f"{name} holds no model: it has no {MANIFEST}, model/{MANIFEST} or config.json.")
        from ner_da.inference.pretrained import load_pretrained

        return load_pretrained(str(path), name)
    runtime, head, arguments = read_saved(folder)
    if runtime == "onnx":
        encoder: Any = OnnxEncoder(folder / GRAPH, arguments["max_pieces"])
        return ExportedTagger(Network(encoder, head), **arguments)
    from ner_da.inference.pretrained import load_encoder

    return Tagger(Network(load_encoder(folder), head), **arguments)
