"""Where each sensor sits on the train. The node and the bag reader both decide it here."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from rail_bev_ros.errors import InputError
from rail_bev_ros.geometry.cameras import Camera
from rail_bev_ros.io.calibration import OSDAR23_CAMERA, is_rectified, read_calibration
from rail_bev_ros.io.limits import MAX_SWEEP_POINTS
from rail_bev_ros.io.ros.messages import decode_camera_info
from rail_bev_ros.io.ros.transforms import TRAIN_FRAME, TransformTree


@dataclass(frozen=True, eq=False)
class Mounting:
    """What is configured of the sensors, which overrides the `tree`. Poses are in the train frame.

    `lidars` holds a pose or None for the first LiDAR and for each of `extra_topics`; `camera` is optical.
    Wherever a method takes `lidar_frame`, that is the first LiDAR's.
    """

    lidars: tuple[np.ndarray | None, ...] = (None,)
    extra_topics: tuple[str, ...] = ()
    camera: np.ndarray | None = None
    calibration: Path | None = None
    max_points: int = MAX_SWEEP_POINTS
    train_frame: str = TRAIN_FRAME
    tree: TransformTree = field(default_factory=TransformTree)

    def lidar_mount(self, index: int, frame: str) -> np.ndarray | None:
        """The pose of a LiDAR whose clouds are in `frame`; None if that is the train frame."""
        if self.lidars[index] is not None or frame.lstrip("/") == self.train_frame:
            return self.lidars[index]
        try:
            return self.tree.pose(frame, self.train_frame)
        except InputError as error:
            setting = "lidar.extra_poses" if index else "lidar.pose (--lidar-pose)"
            raise InputError(f"no mount: {error}; publish one, or set {setting}") from None

    def find(self, frame: str, lidar_frame: str) -> np.ndarray | None:
        """Any frame's pose. A configured LiDAR mount carries along whatever the tree ties to that LiDAR."""
        if frame.lstrip("/") == self.train_frame:
            return np.eye(4)
        if self.lidars[0] is not None and (in_lidar := self.tree.find(frame, lidar_frame)) is not None:
            return self.lidars[0] @ in_lidar
        return self.tree.find(frame, self.train_frame)

    def odometry_mount(self, child_frame: str, lidar_frame: str) -> np.ndarray:
        """The pose of the odometry's child frame. It must be known: a guess could reverse the speed."""
        pose = self.find(child_frame, lidar_frame)
        return self.tree.pose(child_frame, self.train_frame) if pose is None else pose

    def camera_for(
        self, topic: str, frame: str, info: Any, lidar_frame: str, name: str = OSDAR23_CAMERA
    ) -> Camera:
        """The camera of the images on `topic`, from the calibration file or else from a CameraInfo."""
        frame = frame if info is None else info.header.frame_id or frame
        pose = self.find(frame, lidar_frame) if self.camera is None else self.camera
        if self.calibration:
            lidar = self.lidar_mount(0, lidar_frame)
            return read_calibration(self.calibration, lidar, pose, is_rectified(topic), name)
        if info is None:
            raise InputError("no CameraInfo, and no camera.calibration (--calibration)")
        pose = self.tree.pose(frame, self.train_frame) if pose is None else pose
        return decode_camera_info(info, pose, is_rectified(topic))
