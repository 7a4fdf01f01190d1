"""The norm that gradients are clipped by."""

import torch
from torch import Tensor


def gradient_norm(gradients: list[Tensor]) -> Tensor:
    if gradients[0].device.type == "cpu":  # There a dot product is several times faster than a norm.
        return torch.stack([flat @ flat for flat in map(torch.flatten, gradients)]).sum().sqrt()
    return torch.nn.utils.get_total_norm(gradients)
