"""Fused AdamW with clipping and loss scaling folded into its one pass over the weights."""

from typing import Any

import torch
from torch import Tensor

from ner_da.nn.distributed import average_gradients
from ner_da.nn.gradients import gradient_norm

_FIRST_FP16_SCALE = 2.0**12
_FP16_SCALE_GROWTH = 2 ** (1 / 1000)


class ClippedAdamW(torch.optim.AdamW):
    """Nothing in `update` reads from the device, so a CUDA graph can hold it.

    Attributes:
        loss_scale: What to multiply the loss by before backpropagating; 1 except in fp16.
    """

    def __init__(self, groups: list[dict[str, Any]], weight_decay: float, clip: float, is_fp16: bool) -> None:
        groups = [{**group, "params": params} for group in groups if (params := list(group["params"]))]
        device = groups[0]["params"][0].device
        for group in groups:
            group["peak_lr"], group["lr"] = group["lr"], torch.tensor(group["lr"], device=device)
        super().__init__(groups, weight_decay=weight_decay, fused=True, capturable=device.type == "cuda")
        self._warned_capturable_if_run_uncaptured = True
        self.clip, self.is_fp16 = clip, is_fp16
        self.loss_scale = torch.tensor(_FIRST_FP16_SCALE if is_fp16 else 1.0, device=device)

    def set_rate(self, share_of_peak: float) -> None:
        for group in self.param_groups:
            group["lr"].fill_(group["peak_lr"] * share_of_peak)

    @torch.no_grad()
    def update(self) -> Tensor:
        """Averages gradients over processes, clips, steps and clears them. Returns their norm.

        A gradient that is not finite leaves the weights as they were.
        """
        gradients = [p.grad for group in self.param_groups for p in group["params"] if p.grad is not None]
        average_gradients(gradients)
        norm = gradient_norm(gradients).float() / self.loss_scale
        divisor = self.loss_scale * (norm / self.clip).clamp_min(1) if self.clip else self.loss_scale
        # These are the two inputs through which torch's GradScaler drives a fused optimiser.
        self.grad_scale, self.found_inf = divisor, (~norm.isfinite()).float()
        self.step()
        del self.grad_scale, self.found_inf
        if self.is_fp16:
            self.loss_scale *= torch.where(norm.isfinite(), _FP16_SCALE_GROWTH, 0.5)
        self.zero_grad()
        return norm

    def state_dict(self) -> dict[str, Any]:
        return {**super().state_dict(), "loss_scale": self.loss_scale}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        rates = [group["lr"] for group in self.param_groups]
        super().load_state_dict(state_dict)
        for group, rate in zip(self.param_groups, rates, strict=True):
            group["lr"] = rate  # Checkpoints load onto the CPU.
        self.loss_scale.copy_(state_dict["loss_scale"])
