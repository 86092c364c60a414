"""Two rewritings of a trained network: the fast one that labels clouds, and the equations as printed."""

import copy
from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils.fusion import fuse_linear_bn_eval

from rail_bev_ros.devices import fast_dtype
from rail_bev_ros.dla.kernels.edges import Edges
from rail_bev_ros.dla.kernels.pooling import kernels_for, pool_reference
from rail_bev_ros.dla.model.blocks import Block, BlockStack, Neighbourhood
from rail_bev_ros.dla.model.network import Context, RailDlaNet


def fused(network: RailDlaNet, device: torch.device, half: bool = True) -> RailDlaNet:
    """A copy for inference alone: norms folded away, and five kernels a block.

    `half` allows 16 bits on hardware with them.
    """
    network = copy.deepcopy(network).eval().requires_grad_(False)
    _rewrite(network, _fuse)
    for module in network.to(device).modules():
        if isinstance(module, nn.Linear) and half:
            module.to(fast_dtype(device))
    return network


def printed(network: RailDlaNet, device: torch.device) -> RailDlaNet:
    """A float32 copy that builds the paper's (N, K, C) tensors and its concatenation: the speed baseline."""
    if any(network.settings.refine_depths):
        raise ValueError("the paper has no refining blocks")
    network = copy.deepcopy(network).to(device)
    _rewrite(network, _as_printed)
    return network


def _rewrite(module: nn.Module, rule: Callable[[nn.Module], nn.Module]) -> None:
    for name, child in module.named_children():
        _rewrite(child, rule)
        setattr(module, name, rule(child))


def _fuse(module: nn.Module) -> nn.Module:
    if isinstance(module, BlockStack):
        return _FusedStack(module)
    if isinstance(module, nn.GELU):
        return _FusedGelu()
    if isinstance(module, nn.Sequential):
        linear, norm = module[0], module[-1]
        if isinstance(linear, nn.Linear) and isinstance(norm, nn.BatchNorm1d):
            return fuse_linear_bn_eval(linear, norm)
    return module


def _as_printed(module: nn.Module) -> nn.Module:
    if isinstance(module, BlockStack):
        return _PrintedStack(module)
    return _PrintedContext(module) if isinstance(module, Context) else module


class _FusedGelu(nn.Module):
    def forward(self, hidden: Tensor) -> Tensor:
        return kernels_for(hidden).activate(hidden, hidden.new_zeros(hidden.shape[1]))


class _FusedStack(nn.Module):
    """Updates the features in place, through one scratch tensor, as fresh memory is slow on a CPU."""

    def __init__(self, stack: BlockStack) -> None:
        super().__init__()
        self.edges = stack.edges
        self.blocks = nn.ModuleList(
            _FusedBlock(block) for block in stack.modules() if isinstance(block, Block)
        )

    def forward(self, features: Tensor, around: Neighbourhood) -> Tensor:
        edges, scratch = self.edges(around), torch.empty_like(features)
        for block in self.blocks:
            block(features, edges, scratch)
        return features


class _FusedBlock(nn.Module):
    norm: Tensor

    def __init__(self, block: Block) -> None:
        super().__init__()
        self.project, self.expand = block.project, block.expand
        self.reduce = fuse_linear_bn_eval(block.reduce, block.reduced_norm)
        norm = block.pooled_norm
        assert norm.running_var is not None and norm.running_mean is not None
        scale = norm.weight * torch.rsqrt(norm.running_var + norm.eps)
        # The last bias is added early, by the pooling kernel, and taken out again of what lies between.
        self.register_buffer(
            "norm", torch.stack([scale, norm.bias - norm.running_mean * scale + self.reduce.bias])
        )
        self.expand.bias.sub_(self.expand.weight @ self.reduce.bias)

    def forward(self, features: Tensor, edges: Edges, scratch: Tensor) -> None:
        kernels = kernels_for(features)
        kernels.accumulate(features, torch.mm(features, self.project.weight.T, out=scratch), edges, self.norm)
        kernels.activate(torch.mm(features, self.expand.weight.T, out=scratch), self.expand.bias)
        features.addmm_(scratch, self.reduce.weight.T)


class _PrintedStack(nn.Module):
    """Equations 1 to 7 in every block."""

    def __init__(self, stack: BlockStack) -> None:
        super().__init__()
        self.stack = stack

    def forward(self, features: Tensor, around: Neighbourhood) -> Tensor:
        for block in self.stack.blocks:
            assert isinstance(block, Block)
            pooled = pool_reference(block.project(features), self.stack.edges(around))
            features = features + block.pooled_norm(pooled)
            features = features + block.feed_forward(features)
        return features


class _PrintedContext(nn.Module):
    def __init__(self, context: Context) -> None:
        super().__init__()
        self.project = context.project
        self.weight = nn.Parameter(torch.cat(list(context.fuse.parameters()), 1))

    def forward(self, encoded: list[Tensor], arounds: list[Neighbourhood]) -> Tensor:
        restored = [self.project[0](encoded[0])]
        owner = torch.arange(len(encoded[0]), device=self.weight.device)
        for index in range(1, len(encoded)):
            owner = arounds[index].stage.owner[owner]
            restored.append(self.project[index](encoded[index])[owner])
        return functional.linear(torch.cat(restored, 1), self.weight)
