"""The few ways in which processes exchange data. With one process each is the identity."""

import gc
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import torch
import torch.distributed as dist
from torch import Tensor

T = TypeVar("T")
R = TypeVar("R")


def rank_and_world() -> tuple[int, int]:
    return (
        (dist.get_rank(), dist.get_world_size()) if dist.is_available() and dist.is_initialized() else (0, 1)
    )


def disconnect() -> None:
    """Ends gloo's threads. One that still holds a tensor when Python exits aborts the process."""
    if rank_and_world()[1] > 1:
        gc.collect()  # The DDP wrappers of finished stages keep the group, and so its threads, alive.
        dist.destroy_process_group()


class SumOverProcesses(torch.autograd.Function):
    """An all-reduce that gradients flow back through."""

    @staticmethod
    def forward(context: Any, values: Tensor) -> Tensor:
        total = values.clone(memory_format=torch.contiguous_format)
        dist.all_reduce(total)
        return total

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> Tensor:
        return SumOverProcesses.apply(gradient)


def average_gradients(gradients: Sequence[Tensor]) -> None:
    world = rank_and_world()[1]
    if world > 1:
        flat = torch.cat([gradient.flatten() for gradient in gradients]).div_(world)
        dist.all_reduce(flat)
        for gradient, part in zip(gradients, flat.split([g.numel() for g in gradients]), strict=True):
            gradient.copy_(part.view_as(gradient))


def shared_map(function: Callable[[Sequence[T]], Sequence[R]], items: Sequence[T]) -> list[R]:
    """`function(items)`, with the items dealt out among the processes. Each gets all results, in order."""
    rank, world = rank_and_world()
    if world == 1:
        return list(function(items))
    parts: list[Any] = [None] * world
    dist.all_gather_object(parts, list(function(items[rank::world])))
    return [parts[index % world][index // world] for index in range(len(items))]


def from_first_process(function: Callable[[], T]) -> T:
    """Calls `function` in the first process only. All get its result, or its error."""
    rank, world = rank_and_world()
    if world == 1:
        return function()
    outcome: list[Any] = [None, None]
    if rank == 0:
        try:
            outcome[0] = function()
        except Exception as error:
            outcome[1] = error
    dist.broadcast_object_list(outcome)
    if outcome[1] is not None:
        raise outcome[1]
    return outcome[0]
