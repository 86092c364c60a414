"""How the simulated OSDaR23 rig compares with the data set in points per frame and per person."""

from itertools import pairwise

import numpy as np

from rail_bev_ros.sim.capture import FEWEST_POINTS, capture
from rail_bev_ros.sim.rigs import osdar23_rig
from rail_bev_ros.sim.scene import build_scene

# Over all 1,534 frames of OSDaR23, from the tables of nmuenger/Railway-3D-semantic-segmentation (MIT).
_FRAME_BANDS_M = (0, 20, 40, 60, 80, 100, 140, 180, 220, 1000)
_REAL_MEAN_PER_FRAME = (130061, 42923, 10763, 6982, 3299, 5528, 1762, 1251, 1218)
_PERSON_BANDS_M = (0, 10, 20, 30, 40, 60, 80, 100, 150, 200, 400)
_REAL_MEDIAN_PER_PERSON = (790, 377, 188, 244, 240, 105, 70, 41, 18, 12)


def compare_with_osdar23(frames: int) -> list[tuple[str, float, float]]:
    """Rows of (what, simulated, real)."""
    per_frame, people = [], []
    for seed in range(frames):
        shot = capture(build_scene(seed), osdar23_rig(np.random.default_rng(seed)))
        per_frame.append(np.histogram(np.hypot(*shot.frame.points[:, :2].T), _FRAME_BANDS_M)[0])
        counts = np.bincount(shot.owner[shot.owner >= 0], minlength=len(shot.boxes))
        people += [
            (np.hypot(*box.center[:2]), count)
            for box, count in zip(shot.boxes, counts, strict=True)
            if box.label == "pedestrian" and count >= FEWEST_POINTS
        ]
    ranges, points = np.array(people).T
    per_person = [
        np.median(points[(ranges >= near) & (ranges < far)]) for near, far in pairwise(_PERSON_BANDS_M)
    ]
    return [
        (f"{what}, {near} to {far} m", float(ours), real)
        for what, bands, simulated, measured in (
            ("mean points per frame", _FRAME_BANDS_M, np.mean(per_frame, 0), _REAL_MEAN_PER_FRAME),
            ("median points per person", _PERSON_BANDS_M, per_person, _REAL_MEDIAN_PER_PERSON),
        )
        for (near, far), ours, real in zip(pairwise(bands), simulated, measured, strict=True)
    ]
