"""Attention that keeps packed windows apart, plugged into transformers' attention interface."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import scaled_dot_product_attention
from transformers import AttentionInterface

from ner_da.nn.dropout import dropout as drop

PACKED_ATTENTION = "ner_da_packed"


def packed_attention(
    module: nn.Module,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attention_mask: Tensor | None,
    dropout: float = 0.0,
    scaling: float | None = None,
    window_runs: tuple[tuple[int, int], ...] = (),
    window_bias: Tensor | None = None,
    **_: Any,
) -> tuple[Tensor, None]:
    """Takes (rows, heads, width, size) and returns (rows, width, heads, size).

    Given `window_runs`, each run of equally long windows is a dense batch of its own. That spends nothing
    on masked pairs, and a window's result does not depend on its neighbours, even in rounding.
    """
    if not window_runs:
        bias = None if window_bias is None else window_bias.to(query.dtype)
        # cuDNN's kernel, which torch may prefer, is compiled anew for every shape.
        had_cudnn = torch.backends.cuda.cudnn_sdp_enabled()
        torch.backends.cuda.enable_cudnn_sdp(False)
        try:
            output = scaled_dot_product_attention(query, key, value, bias, dropout, scale=scaling)
        finally:
            torch.backends.cuda.enable_cudnn_sdp(had_cudnn)
        return output.transpose(1, 2), None
    sizes = [length * count for length, count in window_runs]
    attend = _attend_in_steps if query.requires_grad or dropout > 0 else _attend_fused
    # Small bf16 products would each compile a kernel of their own.
    dtype = torch.promote_types(query.dtype, torch.float32)
    parts = [states.transpose(1, 2).squeeze(0).to(dtype).split(sizes) for states in (query, key, value)]
    outputs = []
    with torch.autocast("cpu", enabled=False):
        for (length, count), *run in zip(window_runs, *parts, strict=True):
            q, k, v = (states.unflatten(0, (count, length)).transpose(1, 2) for states in run)
            output = attend(q, k, v, scaling or query.shape[-1] ** -0.5, dropout)
            outputs.append(output.transpose(1, 2).flatten(0, 1))
    return torch.cat(outputs).to(query.dtype).unsqueeze(0), None


def _attend_fused(query: Tensor, key: Tensor, value: Tensor, scale: float, dropout: float) -> Tensor:
    return scaled_dot_product_attention(query, key, value, scale=scale)


def _attend_in_steps(query: Tensor, key: Tensor, value: Tensor, scale: float, dropout: float) -> Tensor:
    """The CPU has no fused kernel with dropout, and none with a second derivative."""
    weights = (query @ key.transpose(-2, -1) * scale).softmax(-1)
    return (drop(weights, dropout) if dropout else weights) @ value


AttentionInterface.register(PACKED_ATTENTION, packed_attention)
