"""A half-precision copy of an encoder, for prediction alone."""

import copy
from typing import TYPE_CHECKING

import torch
from torch import Tensor, nn

from ner_da.nn.precision import has_cpu_bf16

if TYPE_CHECKING:  # An exported tagger runs without transformers.
    from ner_da.nn.encoder import Encoder

# What BERT and its kin, and DistilBERT, call their activation and the linear layer before it.
_ACTIVATED = {"intermediate_act_fn": "dense", "activation": "lin1"}
_USUAL_PIECES = 512


class PackedLinear(nn.Module):
    """A linear layer whose weights are already in the blocks that oneDNN would cut them into at each call."""

    def __init__(self, linear: nn.Linear) -> None:
        super().__init__()
        self.packed = torch.ops.mkldnn._reorder_linear_weight(linear.weight.bfloat16(), _USUAL_PIECES)
        self.bias = None if linear.bias is None else linear.bias.bfloat16()
        self.activation = "none"

    def forward(self, inputs: Tensor) -> Tensor:
        return torch.ops.mkldnn._linear_pointwise(inputs, self.packed, self.bias, self.activation, [], "none")


@torch.no_grad()
def frozen_copy(encoder: "Encoder", dtype: torch.dtype) -> "Encoder":
    stand_ins: dict[int, object] = {}
    is_on_cpu = next(encoder.parameters()).device.type == "cpu"
    packs = encoder.is_packable and is_on_cpu and dtype == torch.bfloat16 and has_cpu_bf16()
    for module in encoder.modules():
        if packs and isinstance(module, nn.Linear):
            stand_ins[id(module)] = PackedLinear(module)
        else:
            for weight in module.parameters(recurse=False):
                stand_ins[id(weight)] = nn.Parameter(weight.to(dtype), requires_grad=False)
    frozen = copy.deepcopy(encoder, stand_ins)
    if packs:
        for module in list(frozen.modules()):
            _fuse_gelu(module)
    return frozen


def _fuse_gelu(module: nn.Module) -> None:
    for activation, linear in _ACTIVATED.items():
        if type(getattr(module, activation, None)).__name__ == "GELUActivation" and hasattr(module, linear):
            getattr(module, linear).activation = "gelu"
            setattr(module, activation, nn.Identity())
