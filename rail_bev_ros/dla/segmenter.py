"""Labelling one tile of points."""

from pathlib import Path

import numpy as np
import torch

from rail_bev_ros.devices import choose_device, return_freed_memory
from rail_bev_ros.dla.inference import fused
from rail_bev_ros.dla.intensity import NO_INTENSITY
from rail_bev_ros.dla.kernels.neighbours import REACH_M
from rail_bev_ros.dla.model.network import RailDlaNet
from rail_bev_ros.dla.model.pyramid import build_pyramid
from rail_bev_ros.dla.model_file import load_model


class Segmenter:
    """A loaded network, and what a caller needs to cut a large cloud into tiles for it.

    `context_m` is the halo a tile needs. Tiles share their cells when their origins differ by multiples of
    `align_m` on every axis. `tile_points` is how many points a call should hold on this device.
    """

    def __init__(self, model: Path | RailDlaNet | None = None, device: str = "auto") -> None:
        self.device = choose_device(device)
        self.network = fused(model if isinstance(model, RailDlaNet) else load_model(model), self.device)
        settings = self.network.settings
        self.classes = self.network.classes
        self.cell_m, self.align_m, self.context_m = settings.grids_m[0], settings.grids_m[-1], REACH_M
        self.tile_points = 4_000_000 if self.device.type == "cuda" else 1_200_000
        self._values = torch.tensor(
            [kind.value for kind in self.classes], dtype=torch.uint8, device=self.device
        )

    @torch.inference_mode()
    def __call__(self, xyz: np.ndarray, intensity: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray]:
        """Class values (N,) uint8 and confidence (N,) float32.

        `xyz` (N, 3) is finite, in metres about a local origin, z up; `intensity` (N,) is in 0..1.
        """
        if not len(xyz):
            return np.zeros(0, np.uint8), np.zeros(0, np.float32)
        if self.device.type == "cpu":
            return_freed_memory()
        points = torch.full((len(xyz), 4), NO_INTENSITY, device=self.device)
        points[:, :3] = self._upload(xyz)
        if intensity is not None:
            points[:, 3] = self._upload(intensity)
        pyramid = build_pyramid(points, self.network.settings)
        best, index = self.network(pyramid)[0].softmax(1).max(1)
        labels, confidence = self._values.new_empty(len(xyz)), torch.empty_like(best)
        labels[pyramid.order], confidence[pyramid.order] = self._values[index], best
        return labels.cpu().numpy(), confidence.cpu().numpy()

    def _upload(self, array: np.ndarray) -> torch.Tensor:
        return torch.from_numpy(np.require(array, np.float32, ["C", "W"])).to(self.device)
