"""The meta-gradients of DAML's Algorithm 1: first-order MAML, exact MAML and Reptile."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any

import torch
from torch import Tensor, nn
from torch.func import functional_call
from torch.nn.attention import SDPBackend, sdpa_kernel

from ner_da.nn.batch import Batch, to_device
from ner_da.nn.inner import InnerOptimizer
from ner_da.nn.network import Network

TASK = "task"
"""The name of the one stream in a support or query batch."""

Passes = tuple[tuple[Batch, float], ...]
"""A set of sentences, on the host, as batches with their shares of it."""


class _Loss(nn.Module):
    """The loss as a module, so that `functional_call` swaps the CRF's weights too."""

    def __init__(self, network: Network) -> None:
        super().__init__()
        self.network = network

    def forward(self, batch: Batch) -> Tensor:
        return self.network.crf_loss(batch, self.network(batch).emissions, TASK)


class Learner:
    """Adapts a network to a task's support set, and puts its weights back.

    Args:
        steps: Inner steps, all on the same support set.
        loss_scale: Multiplies each loss before backpropagation, as fp16 needs.
    """

    def __init__(
        self,
        network: Network,
        inner: InnerOptimizer,
        steps: int,
        autocast: Callable[[], AbstractContextManager[Any]] = nullcontext,
        loss_scale: Tensor | None = None,
    ) -> None:
        self.network, self.inner, self.steps, self.autocast = network, inner, steps, autocast
        self.device, self._loss = inner.weights[0].device, _Loss(network)
        self.loss_scale = torch.ones((), device=self.device) if loss_scale is None else loss_scale
        # 0, or NaN once an inner gradient has overflowed.
        self.overflow = torch.zeros((), device=self.device)
        self.inner_step = self.from_host(self._inner_step)

    def from_host(self, function: Callable[[Passes], Tensor]) -> Callable[[Passes], Tensor]:
        return lambda passes: function(to_device(passes, self.device))

    def loss(self, batch: Batch, adapted: Sequence[Tensor] = ()) -> Tensor:
        """With `adapted` in place of the inner optimiser's weights, if given."""
        swapped = {f"network.{name}": w for name, w in zip(self.inner.names, adapted, strict=False)}
        with self.autocast():
            return functional_call(self._loss, swapped, (batch,)) if swapped else self._loss(batch)

    def gradients(self, passes: Passes, weights: Sequence[Tensor]) -> tuple[Tensor, list[Tensor]]:
        """The loss, and its gradients times `loss_scale`."""
        losses: list[Tensor] = []
        totals: list[Tensor] = []
        for batch, share in passes:
            loss = share * self.loss(batch)
            gradients = list(torch.autograd.grad(loss * self.loss_scale, weights, materialize_grads=True))
            totals = list(torch._foreach_add(totals, gradients)) if totals else gradients
            losses.append(loss.detach())
        # Fused optimisers write to gradients, and autograd may have returned a broadcast view.
        return torch.stack(losses).sum(), [total.contiguous() for total in totals]

    @contextmanager
    def adapted(self, support: Passes) -> Iterator[Tensor]:
        """Line 9: the network has the task's weights within the block. Gives the first support loss."""
        try:
            losses = [self.inner_step(support) for _ in range(self.steps)]
            yield losses[0]
        finally:
            self.inner.restore()

    def query_loss(self, support: Passes, query: Passes) -> float:
        """The loss after adapting. It uses no CUDA graph, which would replay the dropout of training."""
        support, query = to_device((support, query), self.device)
        for _ in range(self.steps):
            self._inner_step(support)
        with torch.no_grad():
            loss = sum(share * float(self.loss(batch)) for batch, share in query)
        self.inner.restore()
        return loss

    def _inner_step(self, passes: Passes) -> Tensor:
        loss, gradients = self.gradients(passes, self.inner.weights)
        self.overflow += 0 * self.inner.step(gradients, self.loss_scale)
        return loss


class MetaLearner(Learner):
    """Sums tasks' meta-gradients. Each method takes a support and a query set, and returns both losses.

    Args:
        trained: The weights that get a meta-gradient; by default all that are trainable.
    """

    def __init__(self, network: Network, *args: Any, trained: Sequence[Tensor] = (), **kwargs: Any) -> None:
        super().__init__(network, *args, **kwargs)
        self.trained = list(trained) or [weight for weight in network.parameters() if weight.requires_grad]
        self.sums = {weight: torch.zeros_like(weight) for weight in self.trained}
        self.query_step = self.from_host(self._query_step)

    def capture(self, graphed: Callable[[Callable[[Passes], Tensor]], Callable[[Passes], Tensor]]) -> None:
        """Has CUDA graphs replay the two kinds of step. Whole episodes would have too many shapes."""
        self.inner_step, self.query_step = graphed(self._inner_step), graphed(self._query_step)

    @contextmanager
    def episode(self, share: float) -> Iterator[None]:
        """Leaves in `.grad` the sum over the block's tasks, times `share` and `loss_scale`."""
        self.inner.remember()
        self.overflow.zero_()
        sums = list(self.sums.values())
        torch._foreach_zero_(sums)
        yield
        torch._foreach_mul_(sums, share)
        sums[-1] += self.overflow  # The outer optimiser then skips the step, and lowers the loss scale.
        for weight, total in self.sums.items():
            weight.grad = total

    def first_order(self, support: Passes, query: Passes) -> Tensor:
        """The query loss's gradient at the adapted weights."""
        with self.adapted(support) as support_loss:
            return torch.stack([support_loss, self.query_step(query)])

    def second_order(self, support: Passes, query: Passes) -> Tensor:
        """Line 11: the query loss's gradient at the shared weights, through the inner steps."""
        support, query = to_device((support, query), self.device)
        losses = []

        def loss_at(passes: Passes, weights: list[Tensor]) -> Tensor:
            loss = torch.stack([share * self.loss(batch, weights) for batch, share in passes]).sum()
            losses.append(loss.detach())
            return loss * self.loss_scale

        def gradients_at(weights: list[Tensor]) -> list[Tensor]:
            loss = loss_at(support, weights)
            scaled = torch.autograd.grad(loss, weights, create_graph=True, materialize_grads=True)
            self.overflow += 0 * torch.nn.utils.get_total_norm([gradient.detach() for gradient in scaled])
            return [torch.where(self.overflow == 0, gradient / self.loss_scale, 0) for gradient in scaled]

        with _twice_differentiable(self.network):
            loss = loss_at(query, self.inner.unrolled(gradients_at, self.steps))
            self._add(torch.autograd.grad(loss, self.trained, materialize_grads=True))
        return torch.stack([losses[0], losses[-1]])

    def reptile(self, support: Passes, query: Passes) -> Tensor:
        """(θ − θ′) / α, where θ′ has taken a last step on the query set."""
        inner = self.inner
        with self.adapted(support) as support_loss:
            query_loss = self.inner_step(query)
            with torch.no_grad():
                moves = list(torch._foreach_sub(inner.start, inner.weights))
                torch._foreach_div_(moves, [rate or 1.0 for rate in inner.rates])
                torch._foreach_mul_(moves, self.loss_scale)
                torch._foreach_add_([self.sums[weight] for weight in inner.weights], moves)
        return torch.stack([support_loss, query_loss])

    def _query_step(self, passes: Passes) -> Tensor:
        loss, gradients = self.gradients(passes, self.trained)
        self._add(gradients)
        return loss

    def _add(self, gradients: Sequence[Tensor]) -> None:
        torch._foreach_add_(list(self.sums.values()), list(gradients))


@contextmanager
def without_cudnn() -> Iterator[None]:
    """cuDNN's LSTM has no second derivative, and in eval mode no first."""
    was_enabled, torch.backends.cudnn.enabled = torch.backends.cudnn.enabled, False
    try:
        yield
    finally:
        torch.backends.cudnn.enabled = was_enabled


@contextmanager
def _twice_differentiable(network: Network) -> Iterator[None]:
    network.crf.twice_differentiable = True
    try:
        with sdpa_kernel(SDPBackend.MATH), without_cudnn():
            yield
    finally:
        network.crf.twice_differentiable = False
