"""Runs an exported Rail-BEV on frames."""

import warnings
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from rail_bev_ros.bev.boxes import distinct_boxes
from rail_bev_ros.bev.model.network import MOST_CANDIDATES
from rail_bev_ros.bev.rails import fit_tracks
from rail_bev_ros.bev.runtime import torchscript
from rail_bev_ros.bev.runtime.cuda_graph import Graph
from rail_bev_ros.bev.runtime.model_file import load_for_inference
from rail_bev_ros.devices import choose_device, keep_freed_memory
from rail_bev_ros.geometry.cameras import Camera
from rail_bev_ros.geometry.scenes import Detections, Frame
from rail_bev_ros.geometry.tracks import STANDARD_GAUGE_M

_LENS_SAMPLES = 33
_SMALLEST_CAPACITY = 1 << 18


class Detector:
    """Loads and warms a model, by default the shipped one. `half` allows 16 bits on hardware with them."""

    def __init__(
        self,
        model: Path | None = None,
        device: str = "auto",
        gauge_m: float = STANDARD_GAUGE_M,
        half: bool = True,
    ) -> None:
        self.device, self.gauge_m = choose_device(device), gauge_m
        keep_freed_memory()
        self.model = load_for_inference(model, self.device, half)
        self._graphs: dict[bool, Graph] = {}
        self._lens: tuple[tuple, Tensor] = ((), torch.empty(0))
        camera = Camera(8, 8, np.eye(3), np.eye(4))
        blank = Frame(0.0, np.ones((64, 4), np.float32), np.zeros((8, 8, 3), np.uint8), camera)
        self(blank)
        if self.device.type == "cuda":
            self(Frame(0.0, blank.points))
        # The fitting kernels compile or load at their first call, which a blank frame does not reach.
        line = np.column_stack([np.arange(12) * 1.6, np.zeros((12, 4)), np.full((12, 2), 0.1), np.ones(12)])
        fit_tracks(line, line, gauge_m)

    def __call__(self, frame: Frame) -> Detections:
        inputs = [_tensor(frame.points)]
        if frame.image is not None and frame.camera is not None:
            inputs += [
                _tensor(frame.image),
                torch.from_numpy(frame.camera.projection).float(),
                self._lens_of(frame.camera),
            ]
        candidates, ego, others = self._infer(inputs)
        if not all(np.isfinite(output).all() for output in (candidates, ego, others)):
            raise ValueError("the network's output is not finite")
        full = len(candidates) == MOST_CANDIDATES and candidates[-16:, 7:].max() > 0.5
        overflow = f"more than {MOST_CANDIDATES} object candidates" if full else ""
        return Detections(
            fit_tracks(ego, others, self.gauge_m), distinct_boxes(candidates), len(inputs) > 1, overflow
        )

    def _infer(self, inputs: list[Tensor]) -> list[np.ndarray]:
        with torchscript.inference():
            if self.device.type != "cuda":
                return [output.numpy() for output in self.model(*inputs)]
            with_image = len(inputs) > 1
            graph = self._graphs.get(with_image)
            if not (
                graph
                and len(inputs[0]) <= len(graph.inputs[0])
                and (not with_image or inputs[1].shape == graph.inputs[1].shape)
            ):
                capacity = max(_SMALLEST_CAPACITY, len(inputs[0]) * 5 // 4)
                examples = [torch.full((capacity, 4), torch.nan), *inputs[1:]]
                graph = self._graphs[with_image] = Graph(self.model, examples, self.device)
            return graph(inputs)

    def _lens_of(self, camera: Camera) -> Tensor:
        """How far the lens moves pixels (2, n, n), over an area twice the image's width and height."""
        key = (
            camera.width,
            camera.height,
            camera.fisheye,
            camera.intrinsics.tobytes(),
            camera.distortion.tobytes(),
        )
        if key != self._lens[0]:
            steps = np.linspace(-0.5, 1.5, _LENS_SAMPLES)
            ideal = np.stack(np.meshgrid(steps * camera.width, steps * camera.height), -1).reshape(-1, 2)
            rays = np.column_stack([ideal, np.ones(len(ideal))]) @ np.linalg.inv(camera.intrinsics).T
            moved = camera.pixels_of_rays(np.ascontiguousarray(rays[:, :2])) - ideal
            self._lens = key, torch.from_numpy(moved.T.reshape(2, _LENS_SAMPLES, -1)).float().contiguous()
        return self._lens[1]


def _tensor(array: np.ndarray) -> Tensor:
    """A view of an array that may be a message's read-only bytes; nothing here writes to it."""
    with warnings.catch_warnings(action="ignore"):
        return torch.from_numpy(np.ascontiguousarray(array))
