"""Dropout that is cheap on a CPU, where torch's own takes a large share of a training step."""

import torch
from torch import Tensor, nn


def dropout(values: Tensor, share: float) -> Tensor:
    """On a CPU, cuts each 64-bit random number into four; `share` is then rounded to 1/65,536."""
    if values.device.type != "cpu" or not 0 < share < 1:
        return nn.functional.dropout(values, share)
    draws = torch.empty((values.numel() + 3) // 4, dtype=torch.int64).random_(-(2**63), None)
    kept = draws.view(torch.int16)[: values.numel()].view(values.shape) >= round(share * 2**16) - 2**15
    return values * kept.view(torch.uint8).to(values.dtype) * (1 / (1 - share))


class Dropout(nn.Dropout):
    def forward(self, values: Tensor) -> Tensor:
        return dropout(values, self.p) if self.training else values


def use_fast_dropout(model: nn.Module) -> None:
    for parent in list(model.modules()):
        for name, child in parent.named_children():
            if type(child) is nn.Dropout:
                setattr(parent, name, Dropout(child.p).train(child.training))
