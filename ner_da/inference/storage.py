"""The saved form of a tagger: safetensors and JSON, so loading runs no code from it."""

import json
import shutil
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from os import PathLike
from pathlib import Path
from typing import Any

from safetensors import SafetensorError
from safetensors.torch import load_file, save_file
from tokenizers import Tokenizer

from ner_da.datamodules.tokenizer import SpecialPieces, WordTokenizer
from ner_da.errors import NerDaError
from ner_da.files import atomic, read_json
from ner_da.inference.card import model_card
from ner_da.inference.tagger import Tagger
from ner_da.nn.network import Head

FORMAT_VERSION = 1
MANIFEST = "tagger.json"


def save_tagger(tagger: Tagger, folder: str | PathLike[str], overwrite: bool) -> None:
    from ner_da.inference.pretrained import save_encoder

    with writing(tagger, Path(folder), overwrite, runtime="torch") as scratch:
        save_encoder(tagger.network.encoder, scratch)


@contextmanager
def writing(tagger: Tagger, folder: Path, overwrite: bool, runtime: str) -> Iterator[Path]:
    """Writes all of a model folder but the encoder, which the block adds to the folder that it is given."""
    folder = folder.expanduser()
    if folder.exists() and not (folder.is_dir() and not any(folder.iterdir())):
        if not (folder / MANIFEST).is_file():
            raise NerDaError(f"{folder} exists and is not a saved tagger. Choose a new folder.")
        if runtime == "onnx" and (folder / "model.safetensors").exists():
            raise NerDaError(
                f"{folder} holds a model that can train, and an export cannot. Choose a new folder."
            )
        if not overwrite:
            raise NerDaError(f"{folder} already holds a tagger. Choose a new folder, or ask to overwrite it.")
    with atomic(folder.resolve()) as scratch:
        scratch.mkdir()
        head = tagger.network.head
        try:
            yield scratch
            save_file(head.state_dict(), scratch / "head.safetensors")
        except SafetensorError as error:
            raise OSError(f"Could not write the model to {folder}: {error}") from error
        (scratch / "tokenizer.json").write_text(tagger.tokenizer.backend.to_str(), encoding="utf-8")
        manifest = {
            "format_version": FORMAT_VERSION,
            "runtime": runtime,
            "types": head.types,
            "hidden_types": sorted(tagger.hidden_types),
            "head": {"width": head.linear.in_features, "depth": head.depth},
            "max_pieces": tagger.max_pieces,
            "is_trained": tagger.is_trained,
            "special_pieces": asdict(tagger.tokenizer.special),
            "about": tagger.about,
            "crc32": {file.name: _checksum(file) for file in sorted(scratch.iterdir())},
        }
        (scratch / MANIFEST).write_text(json.dumps(manifest, indent=2, ensure_ascii=False), encoding="utf-8")
        (scratch / "README.md").write_text(model_card(tagger), encoding="utf-8")
        for (
            file
        ) in scratch.iterdir():  # safetensors writes for its owner alone, and a server may be another user.
            shutil.copymode(scratch / MANIFEST, file)


def read_saved(folder: Path) -> tuple[str, Head, dict[str, Any]]:
    """Checks a model folder. Returns its runtime, its head and the rest of `Tagger`'s arguments."""
    try:
        manifest = read_json(folder / MANIFEST)
        if manifest["format_version"] > FORMAT_VERSION:
            raise NerDaError(
                f"{folder} has format version {manifest['format_version']}, and this release of ner-da "
                f"reads up to {FORMAT_VERSION}. Upgrade ner-da to load it."
            )
        if manifest["runtime"] not in ("torch", "onnx"):
            raise NerDaError(
                f"{folder} is for the runtime {manifest['runtime']!r}. Upgrade ner-da to load it."
            )
        for name, checksum in manifest["crc32"].items():
            file = folder / Path(name).name
            if not file.is_file() or _checksum(file) != checksum:
                state = "is not as it was saved" if file.is_file() else "is missing"
                raise NerDaError(f"The model is damaged: {file} {state}. Copy or download it again.")
        head = Head(types=manifest["types"], **manifest["head"])
        head.load_state_dict(load_file(folder / "head.safetensors"))
        backend = Tokenizer.from_file(str(folder / "tokenizer.json"))
        arguments = {name: manifest[name] for name in ("max_pieces", "is_trained", "hidden_types", "about")}
        arguments["tokenizer"] = WordTokenizer(backend, SpecialPieces(**manifest["special_pieces"]))
        return manifest["runtime"], head, arguments
    except (ValueError, KeyError, TypeError, AttributeError, RuntimeError) as error:
        raise NerDaError(
            f"The model is damaged: {folder / MANIFEST} cannot be read ({error!r}). Copy it again."
        ) from error


def _checksum(file: Path) -> int:
    checksum = 0
    with file.open("rb") as opened:
        while block := opened.read(2**20):
            # Git may change the line ends of JSON on Windows.
            checksum = zlib.crc32(block.replace(b"\r", b"") if file.suffix == ".json" else block, checksum)
    return checksum
