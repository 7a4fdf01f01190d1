"""An encoder's tokenizer, loaded without transformers so that checking a file stays quick."""

import json
from pathlib import Path

from tokenizers import BertWordPieceTokenizer, Tokenizer

from ner_da.errors import NerDaError


def load_tokenizer(encoder: str) -> tuple[Tokenizer, int]:
    """The tokenizer of a hub model or a folder, and the id of its unknown piece, or -1 if it has none."""
    if file := _find(encoder, "tokenizer.json"):
        description = file.read_text(encoding="utf-8")
    elif file := _find(encoder, "vocab.txt"):
        config = _find(encoder, "tokenizer_config.json")
        lowercase = json.loads(config.read_bytes()).get("do_lower_case", True) if config else True
        description = BertWordPieceTokenizer(str(file), lowercase=lowercase).to_str()
    else:
        raise NerDaError(
            f"Found no tokenizer.json or vocab.txt for the encoder {encoder!r}. Check its name and the "
            "connection to the hub, or give a model's folder."
        )
    try:
        tokenizer, model = Tokenizer.from_str(description), json.loads(description)["model"]
    except Exception as error:  # the library raises nothing narrower
        raise NerDaError(f"{file} is not a tokenizer: {error}.") from None
    unknown = tokenizer.token_to_id(model["unk_token"]) if model.get("unk_token") else model.get("unk_id")
    return tokenizer, -1 if unknown is None else unknown


def _find(encoder: str, name: str) -> Path | None:
    if (folder := Path(encoder).expanduser()).is_dir():
        return next((file for file in (folder / name, folder / "model" / name) if file.is_file()), None)
    from huggingface_hub import errors, hf_hub_download

    try:
        return Path(hf_hub_download(encoder, name))
    except (OSError, ValueError, errors.EntryNotFoundError):
        return None
