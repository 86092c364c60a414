"""A made-up frame that takes the pipeline through every one of its kernels."""

import numpy as np

from rail_bev_ros.geometry.boxes import Box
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
    return Frame(0.0, np.vstack([bed, post]).astype(np.float32)), Detections(tracks, boxes)
