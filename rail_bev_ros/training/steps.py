"""One training step: forward, backward, averaging across processes, and the update."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, distributed, nn
from torch.utils._pytree import tree_leaves, tree_map_only

from rail_bev_ros.devices import fast_dtype

_MOST_GRADIENT = 5.0
_STEPS_BEFORE_CAPTURE = 3


class Step:
    """Nothing in it waits for the device."""

    def __init__(
        self,
        model: nn.Module,
        optimisers: list[torch.optim.Optimizer],
        losses: Callable[[Any, Any], dict[str, Tensor]],
    ) -> None:
        self.weights = [weight for weight in model.parameters() if weight.requires_grad]
        self.optimisers, self.losses, self.device = optimisers, losses, self.weights[0].device
        self.rate = torch.zeros((), device=self.device)
        for optimiser in optimisers:
            for group in optimiser.param_groups:
                group["lr"] = self.rate

    def __call__(self, batch: Any, progress: float, rate: float) -> dict[str, Tensor]:
        self.rate.fill_(rate)
        return self._learn(batch, progress)

    def _learn(self, batch: Any, progress: float | Tensor) -> dict[str, Tensor]:
        half = fast_dtype(self.device) != torch.float32
        with torch.autocast(self.device.type, torch.bfloat16, enabled=half, cache_enabled=False):
            losses = self.losses(batch, progress)
        total = torch.stack(list(losses.values())).sum()
        # Processes must agree on the gradients they share, so there an unused weight's counts as zero.
        shared = distributed.is_initialized()
        gradients = torch.autograd.grad(total, self.weights, allow_unused=True, materialize_grads=shared)
        used = [
            weight for weight, gradient in zip(self.weights, gradients, strict=True) if gradient is not None
        ]
        flat = torch.cat([gradient.flatten() for gradient in gradients if gradient is not None])
        if shared:
            distributed.all_reduce(flat)
            flat /= distributed.get_world_size()
        # A batch whose gradient is not finite teaches nothing.
        norm = flat.norm()
        flat = torch.where(norm.isfinite(), flat * (_MOST_GRADIENT / norm).clamp(max=1), 0.0)
        for weight, gradient in zip(used, flat.split([w.numel() for w in used]), strict=True):
            gradient = gradient.view(weight.shape)
            weight.grad = (
                gradient if gradient.stride() == weight.stride() else torch.empty_like(weight).copy_(gradient)
            )
        for optimiser in self.optimisers:
            optimiser.step()
            optimiser.zero_grad()
        return {name: loss.detach() for name, loss in losses.items()}


class GraphedStep(Step):
    """The step as one CUDA graph: launching its thousands of kernels takes longer than running them.

    Batches must keep their shapes, the losses must not wait for the device, and `progress` comes as a tensor.
    """

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.stream, self.graph = torch.cuda.Stream(self.device), torch.cuda.CUDAGraph()
        self.progress, self.taken = torch.zeros((), device=self.device), 0

    def __call__(self, batch: Any, progress: float, rate: float) -> dict[str, Tensor]:
        # Waiting here, with the next batch made, keeps the loop's clock within one step of the device's.
        torch.cuda.synchronize(self.device)
        self.rate.fill_(rate)
        self.progress.fill_(progress)
        self.taken += 1
        if self.taken <= _STEPS_BEFORE_CAPTURE:
            self.stream.wait_stream(torch.cuda.current_stream())
            with torch.cuda.stream(self.stream):
                losses = self._learn(batch, self.progress)
            self.stream.synchronize()
            return losses
        if self.taken == _STEPS_BEFORE_CAPTURE + 1:
            self.batch = tree_map_only(Tensor, torch.clone, batch)
            with torch.cuda.graph(self.graph, stream=self.stream, capture_error_mode="thread_local"):
                losses = self._learn(self.batch, self.progress)
                self.names, self.values = list(losses), torch.stack(list(losses.values()))
        for fixed, new in zip(tree_leaves(self.batch), tree_leaves(batch), strict=True):
            if isinstance(fixed, Tensor):
                fixed.copy_(new)
        self.graph.replay()
        return dict(zip(self.names, self.values.clone(), strict=True))
