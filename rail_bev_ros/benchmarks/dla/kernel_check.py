"""How far the Triton kernels are from the torch reference and the CPU search, wherever Triton can run."""

from dataclasses import replace
from types import ModuleType

import torch
from torch import Tensor

from rail_bev_ros.dla.kernels import neighbours_numba
from rail_bev_ros.dla.kernels.edges import Edges
from rail_bev_ros.dla.kernels.pooling import pool_reference

# The kernels' GELU is a polynomial, which settles a few near ties for another neighbour.
TOLERANCE = 0.02


def random_edges(size: int, count: int, width: int, device: torch.device) -> tuple[Tensor, Edges]:
    """Features (size, width) and `count` edges each, to nearby rows as in a sorted cloud."""
    source = torch.Generator().manual_seed(size)
    neighbours = (
        torch.arange(size)[:, None] + torch.randint(-40, 40, (size, count), generator=source)
    ) % size
    features, offsets, code = (
        torch.randn(shape, generator=source).to(device)
        for shape in ((size, width), (size, count, 4), (4, width))
    )
    gate = torch.rand((size, count), generator=source).to(device)
    return features, Edges(neighbours.int().to(device), offsets, gate, code)


def pooling_errors(kernels: ModuleType, features: Tensor, edges: Edges) -> dict[str, float]:
    """Mean absolute error, relative to the reference's mean size, of each output and gradient."""
    leaves = [tensor.detach().float().requires_grad_() for tensor in (features, edges.gate, edges.code)]
    expected = pool_reference(leaves[0], replace(edges, gate=leaves[1], code=leaves[2]))
    upstream, norm = features.flip(0), edges.code[:2].contiguous()
    gradients = torch.autograd.grad(expected, leaves, upstream.float())

    pooled, winners = kernels.forward(features, edges)
    total = features.clone()
    kernels.accumulate(total, features, edges, norm)
    found = (pooled, total, *kernels.backward(upstream, features, winners, edges))
    wanted = (expected.detach(), features + expected.detach() * norm[0] + norm[1], *gradients)
    found += (kernels.activate(features.clone(), norm[0]),)
    wanted += (torch.nn.functional.gelu(features + norm[0]),)
    names = ("pooled", "accumulated", "by_features", "by_gate", "by_code", "activated")
    return {
        name: float((a - b).abs().mean() / b.abs().mean())
        for name, a, b in zip(names, found, wanted, strict=True)
    }


def search_errors(kernels: ModuleType, parents: int, count: int, device: torch.device) -> dict[str, float]:
    """The share of neighbours that differ from the Numba kernels', and the offsets' mean error."""
    source = torch.Generator().manual_seed(parents)
    children = torch.randint(1, 9, (parents,), generator=source)
    starts = torch.cat([children.new_zeros(1), children.cumsum(0)])
    owner = torch.repeat_interleave(children)
    cells = torch.rand((len(owner), 4), generator=source)
    coarse = (torch.arange(parents)[:, None] + torch.arange(count)).int()
    coarse[coarse >= parents] = -1
    wanted = neighbours_numba.descend(cells, owner, starts, coarse)
    found = kernels.descend(*(tensor.to(device) for tensor in (cells, owner, starts, coarse))).cpu()
    linked = neighbours_numba.link(cells, wanted, 0.1, 0.3)
    neighbours, offsets = (
        tensor.cpu() for tensor in kernels.link(cells.to(device), wanted.to(device), 0.1, 0.3)
    )
    return {
        "found": float((found != wanted).float().mean()),
        "linked": float((neighbours != linked[0]).float().mean()),
        "offsets": float((offsets - linked[1]).abs().mean()),
    }
