"""From a name to a tagger, whatever kind of model the name stands for."""

from os import PathLike
from pathlib import Path

from huggingface_hub import hf_hub_download, snapshot_download
from huggingface_hub.errors import EntryNotFoundError, HFValidationError

from ner_da.errors import NerDaError
from ner_da.inference.storage import MANIFEST, read_saved
from ner_da.inference.tagger import Tagger
from ner_da.nn.network import Network


def load_tagger(name: str | PathLike[str]) -> Tagger:
    from ner_da.inference.pretrained import load_encoder, load_pretrained

    folder = _saved_folder(str(name))
    if folder is None:
        return load_pretrained(str(name))
    _, head, arguments = read_saved(folder)
    return Tagger(Network(load_encoder(folder), head), **arguments)


def _saved_folder(name: str) -> Path | None:
    """The folder of a tagger that ner-da saved, here or on the hub; None for any other model."""
    path = Path(name).expanduser()
    if path.is_dir():
        found = next((folder for folder in (path, path / "model") if (folder / MANIFEST).is_file()), None)
        if found is None and (path / "head.safetensors").exists():
            raise NerDaError(
                f"The model is damaged: {path / MANIFEST} is missing. Copy or download it again."
            )
        return found
    if path.exists():
        raise NerDaError(f"{name} is a file. Give the folder of a model, or its name on the hub.")
    try:
        hf_hub_download(name, MANIFEST)
    except HFValidationError:
        raise NerDaError(f"No model {name!r}: there is no such folder, and it is not a hub name.") from None
    except (EntryNotFoundError, OSError):
        return None  # transformers will say if the model itself cannot be had.
    return Path(snapshot_download(name, allow_patterns=["*.json", "*.safetensors", "*.onnx"]))
