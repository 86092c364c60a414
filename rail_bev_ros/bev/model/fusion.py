"""The image branch: features of the picture at each doubtful candidate, found through the projection matrix.

The camera can only add to a score, and by a bounded amount, so a bad image never hides what the LiDAR found.
"""

from typing import Final

import torch
from torch import Tensor, nn
from torch.nn import functional

from rail_bev_ros.geometry.boxes import LABELS

PRETRAINED = "timm/resnet18.a1_in1k"


class _Block(nn.Module):
    """A ResNet basic block, with the parameter names of the pretrained file."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        stride = outputs // inputs
        self.conv1, self.bn1 = nn.Conv2d(inputs, outputs, 3, stride, 1, bias=False), nn.BatchNorm2d(outputs)
        self.conv2, self.bn2 = nn.Conv2d(outputs, outputs, 3, 1, 1, bias=False), nn.BatchNorm2d(outputs)
        shortcut = [nn.Conv2d(inputs, outputs, 1, stride, bias=False), nn.BatchNorm2d(outputs)]
        self.downsample = nn.Sequential(*(shortcut if stride > 1 else [nn.Identity()]))

    def forward(self, x: Tensor) -> Tensor:
        return torch.relu(self.downsample(x) + self.bn2(self.conv2(torch.relu(self.bn1(self.conv1(x))))))


class ImageFeatures(nn.Module):
    """The first three blocks of ResNet-18. They stay frozen: they know photographs, and the simulator does
    not.
    """

    def __init__(self) -> None:
        super().__init__()
        self.conv1, self.bn1 = nn.Conv2d(3, 64, 7, 2, 3, bias=False), nn.BatchNorm2d(64)
        self.layer1, self.layer2 = (
            nn.Sequential(_Block(64, 64), _Block(64, 64)),
            nn.Sequential(_Block(64, 128)),
        )
        self.requires_grad_(False).eval()

    def train(self, mode: bool = True) -> "ImageFeatures":
        return super().train(False)

    def forward(self, x: Tensor) -> Tensor:
        x = torch.relu(self.bn1(self.conv1(x.to(self.conv1.weight.dtype))))
        return self.layer2(self.layer1(functional.max_pool2d(x, 3, 2, 1)))


class Fusion(nn.Module):
    patches: Final[int] = 12
    most_logit: Final[float] = 2.0

    def __init__(self) -> None:
        super().__init__()
        self.features = ImageFeatures()
        self.reduce = nn.Sequential(
            nn.Conv2d(128, 32, 1), nn.ReLU(), nn.Flatten(), nn.Linear(32 * 16, 96), nn.ReLU()
        )
        self.judge = nn.Sequential(nn.Linear(96 + len(LABELS) + 1, 96), nn.ReLU(), nn.Linear(96, len(LABELS)))

    def forward(
        self, logits: Tensor, boxes: Tensor, image: Tensor, projection: Tensor, lens: Tensor | None
    ) -> Tensor:
        """The camera's addition to `logits` (B, K, 3). `image` is (B, H, W, 3) BGR and `projection` (B, 3,
        4).

        `lens` (B, 2, h, w) is how far the lens moves each place of the undistorted image, in pixels.
        """
        batch, height, width = image.shape[0], image.shape[1], image.shape[2]
        centre, right, down, in_view = self._frames(boxes, projection, lens, width, height)
        doubt = torch.where(in_view, -(logits.amax(2) + 0.5).abs(), -1e4)
        chosen = doubt.topk(min(self.patches, doubt.shape[1]), 1)[1]
        frame = torch.arange(batch, device=image.device)[:, None]

        steps = torch.linspace(-1, 1, 64, device=image.device)
        right, down = right[frame, chosen][..., None, None], down[frame, chosen][..., None, None]
        pixel = (centre[frame, chosen][..., None, None] + 0.5 + right * steps + down * steps[:, None]).long()
        index = (frame[..., None, None] * height + pixel[:, :, 1].clamp(0, height - 1)) * width
        colours = image.reshape(-1, 3).index_select(0, (index + pixel[:, :, 0].clamp(0, width - 1)).flatten())
        patch = functional.avg_pool2d(colours.view(-1, 64, 64, 3).permute(0, 3, 1, 2).float(), 2).flip(1)
        # Each patch is its own exposure.
        patch = (patch - patch.mean([1, 2, 3], True)) / (patch.std([1, 2, 3], keepdim=True) + 10)

        seen = self.reduce(self.features(patch)).view(batch, chosen.shape[1], -1)
        prior = torch.cat(
            [logits[frame, chosen].sigmoid(), down.flatten(2).norm(2, 2, True).clamp(1, 32).log()], 2
        )
        boost = self.most_logit * torch.sigmoid(
            self.judge(torch.cat([seen, prior.to(seen.dtype)], 2)).float() - 3
        )
        boost = boost * in_view[frame, chosen][..., None]
        return torch.zeros_like(logits).scatter(1, chosen[..., None].expand_as(boost), boost)

    def _frames(
        self, boxes: Tensor, projection: Tensor, lens: Tensor | None, width: int, height: int
    ) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """In pixels, each patch's centre and its half-axes (B, K, 2); and whether the camera sees it."""
        half = (0.6 * boxes[..., 3:6].amax(2).exp()).clamp(1.2, 4.0)
        zero = torch.zeros_like(half)
        shifts = torch.stack([zero, zero, zero, zero, -half, zero, zero, zero, -half], 2).unflatten(2, [3, 3])
        points = functional.pad(boxes[:, :, None, :3] + shifts, [0, 1], value=1.0)
        projected = (points[..., None, :] * projection[:, None, None]).sum(4)
        pixels = (projected[..., :2] / projected[..., 2:].clamp(min=0.1)).clamp(-1e5, 1e5)
        if lens is not None:
            place = torch.stack([pixels[..., 0] / width, pixels[..., 1] / height], 3) * 2 - 1
            moved = functional.grid_sample(lens, place / 2, padding_mode="border", align_corners=True)
            pixels = pixels + moved.permute(0, 2, 3, 1)
        centre = pixels[:, :, 0]
        u, v = centre.unbind(2)
        in_view = (projected[:, :, 0, 2] > 1) & (u >= 0) & (u < width) & (v >= 0) & (v < height)
        return centre, pixels[:, :, 1] - centre, pixels[:, :, 2] - centre, in_view
