"""The few steps that adapt a network to one task: in place and fused, or as a differentiable function."""

from collections.abc import Callable, Mapping, Sequence
from fnmatch import fnmatchcase
from itertools import groupby
from typing import Any, Literal

import torch
from torch import Tensor, nn
from torch.optim.adamw import adamw
from torch.optim.sgd import sgd

from ner_da.errors import NerDaError
from ner_da.nn.gradients import gradient_norm
from ner_da.nn.network import Network

InnerKind = Literal["adamw", "sgd"]

BETAS = (0.9, 0.999)
# Above torch's default: the derivative of Adam's first step is as large as 1 / EPSILON.
EPSILON = 1e-6


def chosen_parameters(network: Network, patterns: str | Sequence[str]) -> dict[str, nn.Parameter]:
    """The trainable parameters whose names match a shell pattern, such as `head.*`."""
    patterns = [patterns] if isinstance(patterns, str) else patterns
    named = {name: weight for name, weight in network.named_parameters() if weight.requires_grad}
    for pattern in patterns or [""]:
        if not any(fnmatchcase(name, pattern) for name in named):
            names = list(named)
            raise NerDaError(
                f"The pattern {pattern!r} in `adapt` matches no parameter. Their names are like "
                f"{names[len(names) // 2]} and {names[-1]}; '*' takes all, and 'head.*' the head and the CRF."
            )
    return {name: w for name, w in named.items() if any(fnmatchcase(name, each) for each in patterns)}


class InnerOptimizer:
    """AdamW or SGD with clipping, which starts afresh for each task. It reads nothing from the device.

    Args:
        weights: What it adapts, under their names in the network.
        weight_decay: AdamW's; SGD has none.
        clip: The largest gradient norm; 0 turns clipping off.
    """

    def __init__(
        self,
        weights: Mapping[str, Tensor],
        kind: InnerKind,
        lr: float,
        head_lr: float,
        weight_decay: float = 0.0,
        clip: float = 0.0,
    ) -> None:
        self.names, self.weights = list(weights), list(weights.values())
        self.rates = [head_lr if name.startswith("head.") else lr for name in weights]
        self.kind, self.weight_decay, self.clip = kind, weight_decay, clip
        self.start = [weight.detach().clone() for weight in self.weights]
        with_moments = self.weights if kind == "adamw" else []
        self._means, self._squares = ([torch.zeros_like(w) for w in with_moments] for _ in range(2))
        self._counts = [torch.zeros((), dtype=torch.float32, device=w.device) for w in with_moments]

    @torch.no_grad()
    def remember(self) -> None:
        """Takes the present weights as those that `restore` goes back to."""
        torch._foreach_copy_(self.start, self.weights)

    @torch.no_grad()
    def restore(self) -> None:
        torch._foreach_copy_(self.weights, self.start)
        if self.kind == "adamw":
            torch._foreach_zero_([*self._means, *self._squares])
            torch._foreach_zero_(self._counts)

    @torch.no_grad()
    def step(self, gradients: list[Tensor], loss_scale: Tensor) -> Tensor:
        """Steps in place, unless the gradients are not finite. Returns their norm."""
        norm = gradient_norm(gradients) / loss_scale
        divisor, overflowed = (loss_scale * self._excess(norm)).float(), (~norm.isfinite()).float()
        fused: dict[str, Any] = {"fused": True, "grad_scale": divisor, "found_inf": overflowed}
        end = 0
        for rate, run in groupby(self.rates):
            part = slice(end, end := end + len(list(run)))
            weights, options = self.weights[part], {**fused, "lr": rate, "maximize": False}
            if self.kind == "sgd":
                sgd(weights, gradients[part], [], weight_decay=0, momentum=0, dampening=0, nesterov=False,
                    **options)  # fmt: skip
            else:
                adamw(weights, gradients[part], self._means[part], self._squares[part], [],
                      self._counts[part], amsgrad=False, beta1=BETAS[0], beta2=BETAS[1], eps=EPSILON,
                      weight_decay=self.weight_decay, capturable=norm.is_cuda, **options)  # fmt: skip
        return norm

    def unrolled(self, gradients_at: Callable[[list[Tensor]], list[Tensor]], steps: int) -> list[Tensor]:
        """The weights after the same steps, as a function of the present ones that autograd can follow."""
        weights = list(self.weights)
        means: list[Any] = [0.0] * len(weights)
        squares: list[Any] = [0.0] * len(weights)
        for count in range(1, steps + 1):
            gradients = gradients_at(weights)
            excess = self._excess(_root(torch.stack([g.square().sum() for g in gradients]).sum()))
            for n, (gradient, rate) in enumerate(zip(gradients, self.rates, strict=True)):
                direction = gradient / excess
                if self.kind == "adamw":
                    means[n] = BETAS[0] * means[n] + (1 - BETAS[0]) * direction
                    squares[n] = BETAS[1] * squares[n] + (1 - BETAS[1]) * direction.square()
                    spread = _root(squares[n] / (1 - BETAS[1] ** count)) + EPSILON
                    direction = means[n] / (1 - BETAS[0] ** count) / spread + self.weight_decay * weights[n]
                weights[n] = weights[n] - rate * direction
        return weights

    def _excess(self, norm: Tensor) -> Tensor:
        return (norm / self.clip).clamp_min(1) if self.clip else torch.ones_like(norm)


def _root(values: Tensor) -> Tensor:
    """A square root whose derivative is finite at 0, where the gradient of an unused embedding is."""
    return values.clamp_min(torch.finfo(values.dtype).tiny).sqrt()
