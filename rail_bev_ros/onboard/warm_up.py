"""A made-up frame that takes the pipeline through every one of its kernels."""

import numpy as np

from rail_bev_ros.geometry.boxes import Box
from rail_bev_ros.geometry.cameras import Camera
from rail_bev_ros.geometry.frames import OPTICAL_IN_BODY, pose_from_xyz_rpy
from rail_bev_ros.geometry.scenes import Detections, Frame
from rail_bev_ros.geometry.tracks import Track


def rehearsal() -> tuple[Frame, Detections]:
    """A bed that returns to 60 m, a facing switch, and a post on the track at 90 m."""
    x, y = (axis.ravel() for axis in np.meshgrid(np.arange(-20, 60, 0.5), np.arange(-4, 4, 0.09)))
    bed = np.column_stack([x, y, np.full_like(x, -0.2), np.zeros_like(x)])
    post = [(90, 0, z, 0) for z in np.arange(0, 2, 0.1)]
    ahead = np.arange(0.0, 120, 2)
    straight = np.outer(ahead, [1, 0, 0])
    branch = straight + np.outer((ahead - 60) ** 2 / 600, [0, 1, 0])
    tracks = [Track.from_centre(straight, ego=True), Track.from_centre(branch[30:])]
    boxes = [Box("pedestrian", 0.9, (90, 0, 0.9), (0.6, 0.6, 1.8), 0)]
    mount = pose_from_xyz_rpy((0, 0, 2, 0, 0, 0)) @ OPTICAL_IN_BODY
    camera = Camera(64, 48, np.array([[60.0, 0, 32], [0, 60, 24], [0, 0, 1]]), mount)
    image = np.random.default_rng(0).integers(0, 255, (48, 64, 3), np.uint8)
    return Frame(0.0, np.vstack([bed, post]).astype(np.float32), image, camera), Detections(tracks, boxes)
