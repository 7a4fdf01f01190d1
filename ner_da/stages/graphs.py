"""Replays a whole training step as one CUDA graph, so that Python no longer sets the pace."""

from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor

from ner_da.nn.batch import map_tensors, to_device

_MAX_GRAPHS = 24


class _Captured(NamedTuple):
    graph: torch.cuda.CUDAGraph
    inputs: list[Tensor]
    output: Tensor


class GraphedStep:
    """Calls `function` on host tensors. A shape runs eagerly once, and is captured if it comes again."""

    def __init__(self, function: Callable[[Any], Tensor], device: torch.device) -> None:
        self.function, self.device = function, device
        self.stream = torch.cuda.Stream(device)
        # The graphs never run at once, so they can all use the same working memory.
        self.pool = torch.cuda.graph_pool_handle()
        self.seen: set[Any] = set()
        self.captured: dict[Any, _Captured] = {}

    def __call__(self, step: Any) -> Tensor:
        shape = map_tensors(step, lambda tensor: (tensor.shape, tensor.dtype))
        if shape not in self.captured:
            if shape not in self.seen or len(self.captured) >= _MAX_GRAPHS:
                self.seen.add(shape)
                return self._aside(lambda: self.function(to_device(step, self.device)))
            self.captured[shape] = self._capture(to_device(step, self.device))
        graph, inputs, output = self.captured[shape]
        for placed, given in zip(inputs, _tensors(step), strict=True):
            placed.copy_(given.pin_memory(), non_blocking=True)
        graph.replay()
        return output.clone()

    def _capture(self, step: Any) -> _Captured:
        graph = torch.cuda.CUDAGraph()

        def record() -> Tensor:
            graph.capture_begin(self.pool, capture_error_mode="thread_local")
            try:
                return self.function(step)
            finally:
                graph.capture_end()

        if not self.captured:
            torch.cuda.empty_cache()  # The graphs' pool cannot use what eager steps left cached.
        return _Captured(graph, _tensors(step), self._aside(record))

    def _aside(self, work: Callable[[], Tensor]) -> Tensor:
        """Capture needs a stream other than the default, and its warm-up must run on the same one."""
        current = torch.cuda.current_stream(self.device)
        self.stream.wait_stream(current)
        with torch.cuda.stream(self.stream):
            result = work()
        current.wait_stream(self.stream)
        return result


def _tensors(value: Any) -> list[Tensor]:
    found: list[Tensor] = []
    map_tensors(value, found.append)
    return found
