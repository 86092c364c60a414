"""Batches of augmented crops, cut on the device from a pool of recent scans."""

import math
from collections import deque
from dataclasses import dataclass

import numpy as np
import torch
from scipy.spatial.transform import Rotation
from torch import Tensor
from torch.nn import functional

from rail_bev_ros.dla.intensity import NO_INTENSITY
from rail_bev_ros.dla.model.pyramid import MAX_CLOUDS
from rail_bev_ros.dla.settings import UNLABELLED
from rail_bev_ros.parameters import Settings, setting

_CENTRES = 256


class CropSettings(Settings):
    """The defaults are the paper's and its parents'."""

    points: int = setting(60_000, "Points in a crop: those nearest its centre in plan", 100, 2_000_000)
    per_batch: int = setting(8, "Crops in a batch", 1, MAX_CLOUDS)
    size_spread: float = setting(0.0, "A crop's size varies by up to this share", 0, 0.9)
    rare_centres: float = setting(0.0, "Share of crops centred on a class drawn evenly", 0, 1)
    scale: float = setting(0.2, "A crop is scaled by up to this share", 0, 0.5)
    tilt: float = setting(0.0, "Standard deviation of roll and pitch, radians", 0, 0.3)
    jitter_m: float = setting(0.005, "Standard deviation of the noise added to each point", 0, 0.1)
    blank_intensity: float = setting(0.0, "Share of crops whose intensity is withheld", 0, 1)


@dataclass(frozen=True, eq=False)
class TrainingCloud:
    """`LabelledPoints` as two tensors, which stay on the training device while crops are cut from them.

    `points` (N, 4) float32 xyz and intensity; `labels` (N,) uint8 class indices or UNLABELLED.
    """

    points: Tensor
    labels: Tensor

    def to(self, device: torch.device) -> "TrainingCloud":
        return TrainingCloud(self.points.to(device), self.labels.to(device))


class ScanPool:
    """The newest `capacity` scans, all on one device."""

    def __init__(self, settings: CropSettings, capacity: int, rng: np.random.Generator) -> None:
        self.settings, self.rng = settings, rng
        self.scans: deque[tuple[TrainingCloud, Tensor]] = deque(maxlen=capacity)

    def add(self, scan: TrainingCloud) -> None:
        """The scan must hold a labelled point."""
        labels = scan.labels.long()
        counts = torch.bincount(labels, minlength=UNLABELLED + 1).float()
        counts[UNLABELLED] = 0
        # A class with a handful of points is no reason for a crop.
        even, share = counts.clamp(min=30) ** -1, self.settings.rare_centres
        chance = (share * even / (even @ counts) + (1 - share) / counts.sum()) * (counts > 0)
        cumulative = chance[labels].double().cumsum(0)
        draws = torch.rand(_CENTRES, dtype=torch.float64, device=labels.device) * cumulative[-1]
        self.scans.append((scan, scan.points[torch.searchsorted(cumulative, draws)]))

    def batch(self) -> tuple[Tensor, Tensor, Tensor]:
        """Points (M, 4), their labels (M,) and the crop (M,) that each belongs to."""
        settings, rng = self.settings, self.rng
        crops = [self._crop() for _ in range(settings.per_batch)]
        device = crops[0][0].device
        maps = np.stack([self._distortion() for _ in crops]).astype(np.float32)
        moved = [
            # Not a matrix product: one in TF32 would round coordinates to centimetres.
            (points[:, None] * affine[:, :4]).sum(2) + affine[:, 4]
            for (points, _), affine in zip(crops, torch.from_numpy(maps).to(device), strict=True)
        ]
        points = torch.cat(moved)
        points += (
            functional.pad(torch.randn_like(points[:, :3]), (0, 1)) * settings.jitter_m * rng.uniform(0, 2)
        )
        crop = torch.cat([torch.full((len(part),), index, device=device) for index, part in enumerate(moved)])
        return points, torch.cat([labels for _, labels in crops]), crop

    def _crop(self) -> tuple[Tensor, Tensor]:
        scan, centres = self.scans[self.rng.integers(len(self.scans))]
        size = round(self.settings.points * (1 + self.settings.size_spread * self.rng.uniform(-1, 1)))
        centre = functional.pad(centres[self.rng.integers(_CENTRES), :3], (0, 1))
        if len(scan.points) <= size:
            return scan.points - centre, scan.labels
        distance = (scan.points[:, :2] - centre[:2]).square_().sum(1)
        nearest = distance.topk(size, largest=False, sorted=False).indices
        return scan.points[nearest] - centre, scan.labels[nearest]

    def _distortion(self) -> np.ndarray:
        """An affine map (4, 5) of xyz and intensity. The shift moves the crop against the grids."""
        settings, rng = self.settings, self.rng
        yaw, (roll, pitch) = rng.uniform(0, 2 * math.pi), rng.normal(0, settings.tilt, 2)
        turn = Rotation.from_euler("xyz", [roll, pitch, yaw]).as_matrix() * [1, rng.choice([-1, 1]), 1]
        affine = np.eye(4, 5)
        affine[:3, :3] = turn * (1 + settings.scale * rng.uniform(-1, 1))
        affine[:3, 4] = rng.uniform(-5, 5, 3)
        if rng.random() < settings.blank_intensity:
            affine[3, 3:] = 0, NO_INTENSITY
        return affine
