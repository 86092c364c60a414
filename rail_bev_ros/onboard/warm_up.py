"""A made-up frame that takes the pipeline through every one of its kernels."""

import numpy as np
from numpy.typing import ArrayLike

from rail_bev_ros.geometry.boxes import Box
from rail_bev_ros.geometry.cameras import Camera
from rail_bev_ros.geometry.frames import OPTICAL_IN_BODY, pose_from_xyz_rpy
from rail_bev_ros.geometry.scenes import Detections, Frame
from rail_bev_ros.geometry.tracks import Track


def warm_up_frame() -> tuple[Frame, Detections]:
    """A bed that returns to 60 m, a facing switch, posts beside the track and on it, and a low box."""
    bed = _grid(np.arange(-20, 60, 0.5), np.arange(-4, 4, 0.09), -0.2)
    posts = _grid(np.arange(5, 45, 4.1) ** 1.05, (-7, 6), np.arange(0, 2, 0.1))
    on_track = _grid(90, 0, np.arange(0, 2, 0.1))
    low_box = _grid(20, np.arange(0, 0.5, 0.05), np.arange(0, 0.3, 0.05))
    points = np.pad(np.vstack([bed, posts, on_track, low_box]), ((0, 0), (0, 1))).astype(np.float32)
    ahead = np.arange(0.0, 120, 2)
    straight = np.outer(ahead, [1, 0, 0])
    branch = straight + np.outer((ahead - 60) ** 2 / 600, [0, 1, 0])
    tracks = [Track.from_centre(straight, ego=True), Track.from_centre(branch[30:])]
    boxes = [Box("pedestrian", 0.9, (90, 0, 0.9), (0.6, 0.6, 1.8), 0)]
    mount = pose_from_xyz_rpy((0, 0, 2, 0, 0, 0)) @ OPTICAL_IN_BODY
    camera = Camera(64, 48, np.array([[60.0, 0, 32], [0, 60, 24], [0, 0, 1]]), mount)
    image = np.random.default_rng(0).integers(0, 255, (48, 64, 3), np.uint8)
    return Frame(0.0, points, image, camera, mount[None, :3, 3]), Detections(tracks, boxes)


def _grid(x: ArrayLike, y: ArrayLike, z: ArrayLike) -> np.ndarray:
    return np.stack(np.meshgrid(x, y, z), axis=-1).reshape(-1, 3)
