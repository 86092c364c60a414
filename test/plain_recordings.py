"""A few cheap labelled frames of the straight line, for tests of whatever stores or reads them."""

from dataclasses import replace

import numpy as np
import straight_line

from rail_bev_ros.geometry.boxes import Box
from rail_bev_ros.geometry.cameras import Camera
from rail_bev_ros.geometry.frames import OPTICAL_IN_BODY, pose_from_xyz_rpy, transform
from rail_bev_ros.geometry.scenes import Frame, Labels
from rail_bev_ros.io.clouds import Cloud
from rail_bev_ros.io.formats.columns import name_columns
from rail_bev_ros.sources.readings import Reading, Scan

LIDAR_POSE = (0.0, 0.0, 2.1, 0.0, 0.1, 0.3)
CAMERA = Camera(
    160,
    120,
    np.array([[300.0, 0, 80], [0, 300, 60], [0, 0, 1]]),
    pose_from_xyz_rpy([0, 0, 2, 0, 0, 0]) @ OPTICAL_IN_BODY,
)
IMAGE = np.random.default_rng(0).integers(0, 255, (120, 160, 3), np.uint8)
PERSON = Box("pedestrian", 1.0, (40.25, 0.0, 0.7), (0.5, 0.5, 1.8), 0.0)
LABELS = Labels([replace(straight_line.track(), sigma_m=None)], [PERSON])
FIRST_STAMP = 1_700_000_000.0


def points(seed=0):
    """A person on the track at 40 m, in the train frame."""
    return straight_line.scan([straight_line.Block((40, 40.5), (-0.25, 0.25), (-0.2, 1.6))], seed=seed)[::2]


def sensor_points(seed=0):
    """The same in the frame of a LiDAR at `LIDAR_POSE`."""
    moved = points(seed)
    moved[:, :3] = transform(np.linalg.inv(pose_from_xyz_rpy(LIDAR_POSE)), moved[:, :3])
    return np.ascontiguousarray(moved)


def frame(seed=0):
    return Frame(FIRST_STAMP + seed / 10, points(seed), IMAGE, CAMERA, speed_mps=5.0)


def readings(count=3):
    for seed in range(count):
        scan = Scan(Cloud(name_columns(sensor_points(seed))), pose_from_xyz_rpy(LIDAR_POSE))
        yield Reading("", FIRST_STAMP + seed / 10, [scan], IMAGE, CAMERA, (5.0, 0.0), labels=LABELS)
