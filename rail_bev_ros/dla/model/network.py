"""RailDLA-Net: grid stages of residual local encoding, and hierarchical context aggregation."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from rail_bev_ros.dla.model.blocks import BlockStack, Neighbourhood, batch_norm, linear_norm
from rail_bev_ros.dla.model.pyramid import Pyramid, Stage
from rail_bev_ros.dla.settings import NetworkSettings, PointClass

# Both counts are multiples of 8, which tensor cores need.
_PLAIN_INPUTS, _SHAPE_INPUTS = 8, 16
_MOMENT_SAMPLE = 20_000


class RailDlaNet(nn.Module):
    def __init__(self, settings: NetworkSettings, classes: Sequence[PointClass]) -> None:
        super().__init__()
        self.settings, self.classes = settings, tuple(classes)
        rates = torch.linspace(0, settings.drop_path, sum(settings.depths), device="cpu").split(
            list(settings.depths)
        )
        inputs = _SHAPE_INPUTS if settings.local_shape else _PLAIN_INPUTS
        self.describe = nn.ModuleList(
            nn.Sequential(linear_norm(inputs, 64), nn.GELU(), linear_norm(64, width))
            for width in (settings.widths if settings.local_shape else settings.widths[:1])
        )
        self.descents = nn.ModuleList(map(Downsample, settings.widths, settings.widths[1:]))
        self.stacks = nn.ModuleDict(
            {
                str(index): BlockStack(width, rate.tolist(), settings.intensity_gate)
                for index, (width, rate) in enumerate(zip(settings.widths, rates, strict=True))
                if len(rate)
            }
        )
        self.context: nn.Module = Context(settings)
        self.head = Head(settings, len(classes))

    def forward(self, pyramid: Pyramid) -> tuple[Tensor, list[Tensor]]:
        """Logits (M, classes) of the input points in `pyramid.order`, and each stage's features."""
        arounds = [self._neighbourhood(stage) for stage in pyramid.stages]
        heights = pyramid.heights() if self.settings.local_shape else [None]
        encoded: list[Tensor] = []
        for index, around in enumerate(arounds):
            parts = [self.descents[index - 1](encoded[-1], around.stage)] if index else []
            if index < len(heights):
                parts.append(self.describe[index](_describe(around, heights[index]).to(self.head.dtype)))
            features = sum(parts[1:], parts[0])
            encoded.append(
                self.stacks[str(index)](features, around) if str(index) in self.stacks else features
            )
        return self.head(self.context(encoded, arounds), pyramid.stages[0]), encoded

    def _neighbourhood(self, stage: Stage) -> Neighbourhood:
        offsets = stage.offsets
        if self.settings.local_shape:
            # Neighbours lie one cell apart in a survey and twenty in a far scan line; this narrows the range.
            shrink = torch.linalg.vector_norm(offsets[..., :3], dim=2, keepdim=True).div_(3).add_(1).rsqrt_()
            offsets = offsets * shrink
        if not self.training:
            return Neighbourhood(stage, offsets, None)
        sample = offsets[:: len(offsets) // _MOMENT_SAMPLE + 1].reshape(-1, 4)
        mean = sample.mean(0)
        centred = sample - mean
        return Neighbourhood(stage, offsets, (mean, (centred[:, None] * centred[..., None]).mean(0)))


def _describe(around: Neighbourhood, height: Tensor | None) -> Tensor:
    """A stage's own inputs: intensity and the mean offset, then the neighbourhood's spread and height.

    No input depends on where the cloud lies, so tiles and map offsets do not change the result.
    """
    intensity, mean = around.stage.points[:, 3:], around.offsets.mean(1)
    columns = [intensity.clamp(min=0), (intensity < 0).float(), mean]
    if height is None:
        return functional.pad(torch.cat(columns, 1), (0, 2))
    x, y, z, _ = around.offsets.permute(2, 0, 1).contiguous()
    products = torch.stack([(a * b).mean(1) for a, b in ((x, x), (y, y), (z, z), (x, y), (x, z), (y, z))], 1)
    spread = products[:, :3].sum(1, keepdim=True) + 0.01
    # Logarithms keep a step of a few centimetres in flat ground visible beside a wall's metres.
    relief = [torch.log(products[:, 2:3] + 1e-3) / 4, torch.asinh(10 * mean[:, 2:3]) / 2]
    return torch.cat([*columns, 3 * products / spread, spread.log() / 2, *relief, height.asinh()[:, None]], 1)


class Downsample(nn.Module):
    """From one stage to the next: the strongest response among a cell's members, each placed within it."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.mix = nn.Linear(inputs, inputs)
        self.place = nn.Linear(8, inputs, bias=False)
        self.activate = nn.GELU()
        self.widen = linear_norm(inputs, outputs)

    def forward(self, features: Tensor, stage: Stage) -> Tensor:
        members = self.activate(self.mix(features).add_(self.place(_placement(stage, features))))
        return self.widen(stage.filled(max_pool(members, stage)))


def max_pool(members: Tensor, stage: Stage) -> Tensor:
    """The maximum (N, C) over each cell's members (M, C)."""
    if not members.requires_grad:
        return torch.segment_reduce(members, "max", offsets=stage.starts, unsafe=True)
    # That operator shares a gradient between equal maxima only if it is positive. In 16 bits they are
    # common, and the bias drives the features ever higher.
    cells = members.new_zeros(len(stage.points), members.shape[1])
    return cells.scatter_reduce(
        0, stage.owner[:, None].expand_as(members), members, "amax", include_self=False
    )


def _placement(stage: Stage, like: Tensor) -> Tensor:
    """(M, 8): where each member lies in its cell."""
    inside = 4 * stage.member_offsets
    return functional.pad(torch.cat([inside, inside.abs()], 1), (0, 2)).to(like.dtype)


class Context(nn.Module):
    """Equations 8 to 10.

    A linear map of a concatenation is a sum of linear maps, so each stage is mapped at its own resolution and
    the sum is carried up: the (N, 960) tensor never exists.
    """

    def __init__(self, settings: NetworkSettings) -> None:
        super().__init__()
        width = settings.context_width
        self.project = nn.ModuleList(nn.Sequential(linear_norm(c, c), nn.GELU()) for c in settings.widths)
        self.fuse = nn.ModuleList(nn.Linear(c, width, bias=False) for c in settings.widths)
        self.stacks = nn.ModuleDict(
            {
                str(index): BlockStack(width, [0.0] * depth, settings.intensity_gate)
                for index, depth in enumerate(settings.refine_depths)
                if depth
            }
        )

    def forward(self, encoded: list[Tensor], arounds: list[Neighbourhood]) -> Tensor:
        coarser = None
        for index in reversed(range(len(encoded))):
            fused = self.fuse[index](self.project[index](encoded[index]))
            if coarser is not None:
                fused += coarser.index_select(0, arounds[index + 1].stage.owner)
            coarser = self.stacks[str(index)](fused, arounds[index]) if str(index) in self.stacks else fused
        assert coarser is not None
        return coarser


class Head(nn.Module):
    """Logits per cell; with `subcell` also their gradient in space, which is followed to each point."""

    def __init__(self, settings: NetworkSettings, classes: int) -> None:
        super().__init__()
        self.classes, self.terms = classes, 4 if settings.subcell else 1
        self.norm = batch_norm(settings.context_width)
        self.activate = nn.GELU()
        self.classify = nn.Linear(settings.context_width, self.terms * classes)

    @property
    def dtype(self) -> torch.dtype:
        return self.classify.weight.dtype

    def forward(self, context: Tensor, stage: Stage) -> Tensor:
        cells = self.classify(self.activate(self.norm(context))).float()
        logits, *slopes = cells.index_select(0, stage.owner).split(self.classes, 1)
        for slope, offset in zip(slopes, stage.member_offsets.split(1, 1), strict=False):
            logits = torch.addcmul(logits, slope, offset, value=4)
        return logits
