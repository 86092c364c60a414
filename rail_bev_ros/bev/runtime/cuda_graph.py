"""Runs a function of fixed-size tensors as one CUDA graph, fed from and read back through pinned memory."""

from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor


class Graph:
    """Captures `function` for inputs like `examples`. The first may later have fewer rows: NaN pads it."""

    def __init__(
        self, function: Callable[..., Sequence[Tensor]], examples: Sequence[Tensor], device: torch.device
    ) -> None:
        self.inputs = [example.to(device) for example in examples]
        self.staging = [torch.empty_like(example).pin_memory() for example in examples]
        self.stream, self.graph = torch.cuda.Stream(device), torch.cuda.CUDAGraph()
        self.stream.wait_stream(torch.cuda.current_stream(device))
        with torch.cuda.stream(self.stream):
            self.results = [output.cpu().pin_memory() for output in function(*self.inputs)]
            function(*self.inputs)
        with torch.cuda.graph(self.graph, stream=self.stream, capture_error_mode="thread_local"):
            self.outputs = function(*self.inputs)

    def __call__(self, arrays: Sequence[Tensor]) -> list[np.ndarray]:
        with torch.cuda.stream(self.stream):
            self.inputs[0][len(arrays[0]) :].fill_(torch.nan)
            for array, staging, target in zip(arrays, self.staging, self.inputs, strict=True):
                target[: len(array)].copy_(staging[: len(array)].copy_(array), non_blocking=True)
            self.graph.replay()
            for result, output in zip(self.results, self.outputs, strict=True):
                result.copy_(output, non_blocking=True)
        self.stream.synchronize()
        return [result.numpy().copy() for result in self.results]
