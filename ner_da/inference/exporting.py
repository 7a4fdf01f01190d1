"""Writes a tagger with its encoder as ONNX."""

import copy
from os import PathLike
from pathlib import Path

import torch
from torch import Tensor

from ner_da.data.words import LETTER_CASES
from ner_da.errors import NerDaError
from ner_da.inference.exported import GRAPH, OnnxEncoder, require
from ner_da.inference.storage import writing
from ner_da.inference.tagger import Tagger

_MAX_BYTES_IN_ONE_FILE = 1_900_000_000
# How far the export's vectors may be from torch's, relative to their size.
_TOLERANCE = {"fp32": 1e-3, "int8": 0.5}


def export(tagger: Tagger, folder: str | PathLike[str], int8: bool, overwrite: bool) -> None:
    if not tagger.is_trainable:
        raise NerDaError("This model is an export already. Give the model that it was made from.")
    tagger.require_trained()
    require("onnx", "onnxruntime", "onnxscript")
    import onnx

    from ner_da.inference.onnx_graph import Padded, to_graph
    from ner_da.inference.quantization import channel_factors, quantize

    precision = "int8" if int8 else "fp32"
    described = copy.copy(tagger)
    described.about = {**tagger.about, "export": f"ONNX, {precision}"}
    if "test F1" in described.about:
        described.about["test F1"] += ", before export"
    refusal = f"Cannot export this {tagger.network.encoder.model.config.model_type} model"
    with writing(described, Path(folder), overwrite, runtime="onnx") as scratch:
        encoder = Padded(tagger.network.encoder)
        try:
            graph = to_graph(encoder, _sample(tagger, rows=2, length=11))
        except torch.onnx.OnnxExporterError as error:
            cause = str(error.__cause__ or error).strip().partition("\n")[0]
            raise NerDaError(
                f"{refusal}: torch's exporter fails on it ({cause}). Use it as it is."
            ) from error
        if int8:
            quantize(graph, channel_factors(encoder, _sample(tagger, rows=1, length=16)))
        is_large = sum(len(tensor.raw_data) for tensor in graph.graph.initializer) > _MAX_BYTES_IN_ONE_FILE
        onnx.save(graph, scratch / GRAPH, save_as_external_data=is_large, location=f"{GRAPH}.data")
        del graph
        # Tracing can bake in a shape unnoticed, so the file is tried on another one.
        inputs = _sample(tagger, rows=3, length=tagger.max_pieces)
        found = OnnxEncoder(scratch / GRAPH, tagger.max_pieces).run(*(each.numpy() for each in inputs))
        is_real = inputs[1] > 0
        with torch.no_grad():
            expected = encoder(*inputs)[is_real]
        if (
            not (torch.from_numpy(found)[is_real] - expected).norm()
            <= _TOLERANCE[precision] * expected.norm()
        ):
            fix = "Export it without --int8." if int8 else "Use it as it is."
            raise NerDaError(f"{refusal}: the export's results differ from its own. {fix}")


def _sample(tagger: Tagger, rows: int, length: int) -> tuple[Tensor, Tensor, Tensor]:
    """Ids, a mask and letter cases for right-padded rows of different lengths."""
    special = tagger.tokenizer.special
    pieces, _ = tagger.tokenizer.encode("Ada flew from Lagos to Lima on 3 May .".split() * length)  # noqa: SIM905
    ids = torch.full((rows, length), special.padding)
    lengths = torch.arange(length, length - rows, -1)
    for row, size in enumerate(lengths.tolist()):
        opened = [*special.opening, *pieces[row:].tolist()]
        ids[row, :size] = torch.tensor([*opened[: size - len(special.closing)], *special.closing])
    return ids, (torch.arange(length) < lengths[:, None]).long(), ids % len(LETTER_CASES)
