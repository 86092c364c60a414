"""Prepares labelled frames for Rail-BEV, in worker processes: pasting, thinning, and a fixed size."""

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Protocol

import cv2
import numpy as np
import torch
from torch.utils.data import IterableDataset, get_worker_info

from rail_bev_ros.bev.losses.targets import Batch, box_targets, on_grid, track_targets
from rail_bev_ros.geometry.boxes import Box
from rail_bev_ros.geometry.cameras import Camera
from rail_bev_ros.geometry.scenes import Frame, Labels
from rail_bev_ros.sim.raycast.solids import turn
from rail_bev_ros.sources.simulated.frames import training_frames
from rail_bev_ros.sources.surveys.thinning import voxel_means, voxel_picks

MOST_POINTS = 98_304


class Recorded(Protocol):
    """Labelled frames by index."""

    def __len__(self) -> int: ...

    def __getitem__(self, index: int, /) -> tuple[Frame, Labels]: ...


@dataclass
class Examples(IterableDataset):
    """Batches of one, without end: from `recorded` frames, but for a `simulated_share`.

    Images come at `image_size` (width, height), or not at all where that is None.
    """

    recorded: Recorded
    simulated_share: float
    image_size: tuple[int, int] | None
    seed: int

    def __iter__(self) -> Iterator[Batch]:
        worker = get_worker_info()
        rng = np.random.default_rng([self.seed, worker.id if worker else 0])
        objects, simulated = ObjectBank(), training_frames(rng, 0.25 if self.image_size else 0)
        while True:
            if not self.recorded or rng.random() < self.simulated_share:
                frame, labels = next(simulated)
            else:
                frame, labels = self.recorded[int(rng.integers(len(self.recorded)))]
                objects.collect(frame, labels)
                if self.image_size is None or rng.random() < 0.3:
                    frame, labels = objects.paste(rng, frame, labels)
            yield prepare(rng, frame, labels, self.image_size)


def prepare(
    rng: np.random.Generator, frame: Frame, labels: Labels, image_size: tuple[int, int] | None
) -> Batch:
    points = frame.points[on_grid(frame.points)]
    if len(points) and rng.random() < 0.35:
        thin = voxel_means if rng.random() < 0.7 else voxel_picks
        points, _ = thin(points, np.zeros(len(points), np.uint8), 0.3 * rng.random() ** 0.5 + 0.01, rng)
    if len(points) > MOST_POINTS:
        # The near field has points to spare.
        worth = np.square(points[:, :2]).sum(1) / rng.random(len(points))
        points = points[np.sort(np.argpartition(-worth, MOST_POINTS)[:MOST_POINTS])]
    padded = np.full((MOST_POINTS, 4), np.nan, np.float32)
    padded[: len(points)] = points
    width, height = image_size or (1, 1)
    image, projection = np.zeros((height, width, 3), np.uint8), np.zeros((3, 4), np.float32)
    if image_size and frame.image is not None and frame.camera is not None:
        image, projection = _pinhole_image(frame.image, frame.camera, width, height)
        image = _worsen(rng, image)
    arrays = padded, box_targets(labels), track_targets(labels), np.array(labels.partial), image, projection
    return Batch(*(torch.from_numpy(array)[None] for array in arrays))


def _pinhole_image(
    image: np.ndarray, camera: Camera, width: int, height: int
) -> tuple[np.ndarray, np.ndarray]:
    """The image resized and undistorted, and its projection matrix."""
    x, y = width / camera.width, height / camera.height
    resize = np.array([[x, 0, (x - 1) / 2], [0, y, (y - 1) / 2], [0, 0, 1]])
    image, intrinsics = (
        cv2.resize(image, (width, height), interpolation=cv2.INTER_AREA),
        resize @ camera.intrinsics,
    )
    if camera.fisheye:
        image = cv2.fisheye.undistortImage(image, intrinsics, camera.distortion, Knew=intrinsics)
    elif camera.distortion.any():
        image = cv2.undistort(image, intrinsics, camera.distortion)
    return image, (resize @ camera.projection).astype(np.float32)


def _worsen(rng: np.random.Generator, image: np.ndarray) -> np.ndarray:
    """Blur, darken, tint and misalign, now and then past all use."""
    image = cv2.GaussianBlur(
        image, (0, 0), rng.uniform(0.3, 1.0) if rng.random() < 0.85 else rng.uniform(1, 5)
    )
    gain = rng.uniform(0.6, 1.5) if rng.random() < 0.85 else rng.uniform(0, 0.3)
    exposed = image * (gain * rng.uniform(0.85, 1.15, 3)) + rng.normal(0, rng.uniform(0, 5), image.shape)
    shift = rng.normal(0, 0.002 if rng.random() < 0.85 else 0.05, 2) * image.shape[1]
    return np.roll(exposed.clip(0, 255).astype(np.uint8), shift.round().astype(int), (0, 1))


class ObjectBank:
    """Objects cut from recent frames, to paste into others: real railway data has few."""

    def __init__(self) -> None:
        self.objects: deque[tuple[Box, np.ndarray]] = deque(maxlen=500)

    def collect(self, frame: Frame, labels: Labels) -> None:
        for box in labels.boxes:
            local = (frame.points[:, :3] - box.center) @ turn(box.yaw)
            inside = (abs(local) < np.array(box.size) / 2).all(1) & (local[:, 2] > 0.08 - box.size[2] / 2)
            if inside.sum() >= 5:
                self.objects.append((box, frame.points[inside]))

    def paste(
        self, rng: np.random.Generator, frame: Frame, labels: Labels, tries: int = 6
    ) -> tuple[Frame, Labels]:
        """Swing objects about the sensor, which keeps their density and the side they show, onto free ground.

        The image does not show them, so it is dropped.
        """
        points, boxes = frame.points, list(labels.boxes)
        for _ in range(tries if self.objects else 0):
            box, body = self.objects[rng.integers(len(self.objects))]
            angle = rng.normal(0, 6 / max(np.hypot(*box.center[:2]), 10))
            centre, radius = turn(angle) @ box.center, np.hypot(*box.size[:2]) / 2
            below = points[np.hypot(*(points[:, :2] - centre[:2]).T) < radius + 0.7, 2]
            crowded = any(
                np.hypot(*(centre - other.center)[:2]) < radius + max(other.size) for other in boxes
            )
            if crowded or not len(below) or np.ptp(below) > 0.4:
                continue
            lift = np.array([0, 0, np.median(below) + box.size[2] / 2 - centre[2]])
            moved = np.column_stack([body[:, :3] @ turn(angle).T + lift, body[:, 3]])
            points = np.vstack([points, moved.astype(np.float32)])
            boxes.append(replace(box, center=tuple(centre + lift), yaw=box.yaw + angle))
        return Frame(frame.stamp, points), replace(labels, boxes=boxes)
