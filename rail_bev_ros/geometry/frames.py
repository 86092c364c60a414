"""Rigid transforms as 4x4 matrices. A pose maps a child frame's points into its parent."""

from collections.abc import Sequence

import numpy as np
from scipy.spatial.transform import Rotation

# The pose of an optical frame (x right, y down, z forward) in its forward-left-up body.
OPTICAL_IN_BODY = np.array([[0.0, 0, 1, 0], [-1, 0, 0, 0], [0, -1, 0, 0], [0, 0, 0, 1]])


def make_pose(translation: Sequence[float] | np.ndarray, rotation: Rotation) -> np.ndarray:
    pose = np.eye(4)
    pose[:3, :3] = rotation.as_matrix()
    pose[:3, 3] = translation
    return pose


def pose_from_xyz_rpy(values: Sequence[float] | np.ndarray) -> np.ndarray:
    """A pose from x, y, z in metres and fixed-axis roll, pitch, yaw in radians, as in ROS."""
    return make_pose(values[:3], Rotation.from_euler("xyz", values[3:]))


def xyz_rpy_from_pose(pose: np.ndarray) -> list[float]:
    return [*pose[:3, 3].tolist(), *Rotation.from_matrix(pose[:3, :3]).as_euler("xyz").tolist()]


def transform(pose: np.ndarray, xyz: np.ndarray) -> np.ndarray:
    """Map (..., 3) points into the pose's parent frame."""
    return xyz @ pose[:3, :3].T + pose[:3, 3]
