"""Readings as a bag with ground truth, on the topics that `replay.launch.py` expects."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np

from rail_bev_ros.io.ros.bag_writing import write_bag
from rail_bev_ros.io.ros.messages import Odometry
from rail_bev_ros.io.ros.transforms import TRAIN_FRAME
from rail_bev_ros.sources import ground_truth
from rail_bev_ros.sources.readings import Reading

POINTS, IMAGE, CAMERA_INFO, ODOMETRY = (
    "/lidar/points",
    "/camera/image_raw",
    "/camera/camera_info",
    "/odometry",
)
LIDAR_FRAME, CAMERA_FRAME = "lidar", "camera_optical"


def export_bag(readings: Iterable[Reading], folder: Path, storage: str = "mcap", jpeg: bool = False) -> int:
    """Write each reading's first scan and whatever else it has, and return how many there were."""
    count = 0
    mounts: dict[str, np.ndarray] = {}
    with write_bag(folder, storage) as bag:
        for reading in readings:
            stamp, (cloud, mount, _) = reading.stamp, reading.scans[0]
            poses = {LIDAR_FRAME: mount, CAMERA_FRAME: reading.camera.pose if reading.camera else None}
            if new := {name: pose for name, pose in poses.items() if pose is not None and name not in mounts}:
                mounts |= new
                bag.transforms(stamp, mounts)
            # The cloud goes last, so that whoever hears it already has what belongs with it.
            if reading.labels is not None:
                bag.text(ground_truth.TOPIC, stamp, ground_truth.labels_to_json(stamp, reading.labels))
            if reading.rates is not None:
                speed, yaw_rate = reading.rates
                bag.odometry(
                    ODOMETRY, Odometry(stamp, reading.pose, np.r_[speed, 0, 0], np.r_[0, 0, yaw_rate])
                )
            if reading.image is not None and reading.camera is not None:
                bag.camera_info(CAMERA_INFO, stamp, CAMERA_FRAME, reading.camera)
                bag.image(f"{IMAGE}/compressed" if jpeg else IMAGE, stamp, CAMERA_FRAME, reading.image)
            bag.cloud(POINTS, stamp, TRAIN_FRAME if mount is None else LIDAR_FRAME, cloud.fields)
            count += 1
    return count
