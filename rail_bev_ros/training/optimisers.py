"""The optimisers of the training loop."""

from collections import defaultdict
from collections.abc import Iterable

import torch
from torch import Tensor, nn

from rail_bev_ros.devices import fast_dtype
from rail_bev_ros.errors import InputError

_NEWTON_SCHULZ = (3.4445, -4.7750, 2.0315)
_SMALLEST_MATRIX = 24


class StackedMuon(torch.optim.Optimizer):
    """Muon for convolutions too, which `torch.optim.Muon` refuses, with equal shapes stacked into one
    product.

    Updates are scaled to AdamW's size, so that both take the same learning rate.
    """

    def __init__(self, parameters: Iterable[Tensor], weight_decay: float) -> None:
        super().__init__(parameters, {"lr": 0.0, "weight_decay": weight_decay})

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        group = self.param_groups[0]
        weights = [weight for weight in group["params"] if weight.grad is not None]
        for weight in weights:
            if not self.state[weight]:
                self.state[weight]["momentum"] = torch.zeros_like(weight)
        gradients = [weight.grad for weight in weights]
        momenta = [self.state[weight]["momentum"] for weight in weights]
        torch._foreach_lerp_(momenta, gradients, 0.05)
        torch._foreach_lerp_(gradients, momenta, 0.95)
        torch._foreach_mul_(weights, 1 - group["lr"] * group["weight_decay"])
        alike = defaultdict(list)
        for weight in weights:
            alike[weight.shape].append(weight)
        for shape, members in alike.items():
            update = _orthogonalise(torch.stack([weight.grad for weight in members]).flatten(2))
            rate = group["lr"] * 0.2 * max(update.shape[1:]) ** 0.5
            torch._foreach_add_(members, (update.float() * rate).reshape(-1, *shape).unbind(), alpha=-1)


def _orthogonalise(matrices: Tensor) -> Tensor:
    """Push the singular values of each of (B, M, N) towards one."""
    if matrices.shape[1] > matrices.shape[2]:
        return _orthogonalise(matrices.mT).mT
    a, b, c = _NEWTON_SCHULZ
    x = matrices / (matrices.norm(dim=(1, 2), keepdim=True) + 1e-9)
    x = x if fast_dtype(x.device) == torch.float32 else x.bfloat16()
    for _ in range(5):
        gram = x @ x.mT
        x = torch.baddbmm(x, torch.baddbmm(gram, gram, gram, beta=b, alpha=c), x, beta=a)
    return x


def make_optimisers(model: nn.Module, name: str, decay: float) -> list[torch.optim.Optimizer]:
    """`adamw` for everything, or `muon` for the hidden matrices. Biases and norms never decay.

    The step sets the learning rate.
    """
    if name not in ("adamw", "muon"):
        raise InputError(f"optimiser {name!r}: expected adamw or muon")
    hidden, matrices, vectors = [], [], []
    for weight in model.parameters():
        if not weight.requires_grad:
            continue
        if weight.ndim < 2:
            vectors.append(weight)
        elif name == "muon" and min(len(weight), weight[0].numel()) >= _SMALLEST_MATRIX:
            hidden.append(weight)
        else:
            matrices.append(weight)
    groups = [{"params": matrices, "weight_decay": decay}, {"params": vectors, "weight_decay": 0.0}]
    on_gpu = next(model.parameters()).is_cuda
    adamw = torch.optim.AdamW(groups, betas=(0.9, 0.99), fused=True, capturable=on_gpu)
    return [adamw, StackedMuon(hidden, decay)] if hidden else [adamw]
