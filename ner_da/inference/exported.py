"""A tagger whose encoder runs in ONNX Runtime."""

from concurrent.futures import ThreadPoolExecutor
from importlib.util import find_spec
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from ner_da.errors import NerDaError
from ner_da.inference.tagger import Tagger
from ner_da.nn.batch import Layout, Pieces

GRAPH = "model.onnx"

# Enough pieces to pay for reading the weights, and few enough for their vectors to stay in the cache.
_RUN_PIECES = 256
# This kernel takes five times as long as the two that it replaces.
_SLOW_FUSIONS = ["SkipLayerNormFusion"]


def require(*modules: str) -> None:
    if missing := [name for name in modules if find_spec(name) is None]:
        raise NerDaError(
            f"ONNX models need {', '.join(missing)}. Install the extra: pip install 'ner-da[onnx]'"
        )


class OnnxEncoder(nn.Module):
    """Stands in for `Encoder` in prediction.

    Only equally long windows run together: nothing is spent on padding, and no result depends on the batch.
    """

    def __init__(self, file: Path, max_pieces: int) -> None:
        super().__init__()
        require("onnxruntime")
        import onnxruntime

        onnxruntime.disable_telemetry_events()
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1  # Whole runs in parallel scale better than each step of one.
        options.enable_mem_pattern = False  # It would keep a plan for every shape.
        options.log_severity_level = 3
        if not any(map(torch.cpu.get_capabilities().get, ("avx_vnni", "avx512_vnni"))):
            # There x86's fastest 8-bit product overflows. The exact one runs at half the speed.
            options.add_session_config_entry("session.x64quantprecision", "1")
        try:
            self.session = onnxruntime.InferenceSession(
                file, options, ["CPUExecutionProvider"], disabled_optimizers=_SLOW_FUSIONS
            )
        except Exception as error:  # Its errors have no common class.
            raise NerDaError(
                f"ONNX Runtime cannot load {file}: {error} Upgrade it, or export again."
            ) from error
        self.max_pieces = max_pieces

    def layout(self, device: torch.device, is_training: bool) -> Layout:
        return "ragged"

    def run(self, ids: np.ndarray, mask: np.ndarray, cases: np.ndarray) -> np.ndarray:
        given = {"input_ids": ids, "attention_mask": mask, "case_ids": cases}
        return self.session.run(None, {each.name: given[each.name] for each in self.session.get_inputs()})[0]

    def forward(self, pieces: Pieces) -> Tensor:
        is_real, batches = pieces.windows > 0, []
        inputs = torch.stack([pieces.ids, is_real.long(), pieces.cases])[:, is_real].numpy()
        for length, count in pieces.runs:
            run, inputs = np.split(inputs, [length * count], 1)
            if run.size:  # The last run may be padding.
                parts = min(count, -(-length * count // _RUN_PIECES))
                batches += np.array_split(run.reshape(-1, count, length), parts, 1)
        with ThreadPoolExecutor(torch.get_num_threads()) as threads:
            results = threads.map(self.run, *zip(*batches, strict=True))
            vectors = [result.reshape(-1, result.shape[-1]) for result in results]
        return torch.from_numpy(np.concatenate(vectors))


class ExportedTagger(Tagger):
    is_trainable = False

    def to(self, device: str | torch.device) -> Tagger:
        if torch.device(device).type != "cpu":
            raise NerDaError(
                f"An export runs on the CPU. For {device}, load the model that it was made from."
            )
        return self

    def save(self, folder: str | PathLike[str], overwrite: bool = False) -> None:
        raise NerDaError("An export cannot be saved again. Copy its folder instead.")

    def _pass_pieces(self) -> int:
        return 4096 * min(torch.get_num_threads(), 8)

    def _encoder(self) -> Any:
        return self.network.encoder
