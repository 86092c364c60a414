"""The tree of static transforms, for the node and for bags."""

from typing import Any

import numpy as np

from rail_bev_ros.errors import InputError
from rail_bev_ros.io.faults import blame
from rail_bev_ros.io.ros.messages import decode_pose

TRAIN_FRAME = "base_link"


class TransformTree:
    """Mounts do not move, so stamps are ignored and no clock can make a look-up fail."""

    def __init__(self) -> None:
        self._parents: dict[str, tuple[str, np.ndarray]] = {}

    def add(self, parent: str, child: str, pose: np.ndarray) -> None:
        """Record the child's pose in its parent, replacing any earlier one. A leading slash is dropped."""
        self._parents[child.lstrip("/")] = (parent.lstrip("/"), pose)

    def add_message(self, message: Any) -> None:
        """Record a TFMessage. A bad transform is reported after the good ones beside it are kept."""
        faults = []
        for link in message.transforms:
            try:
                with blame(f"transform of {link.child_frame_id!r}"):
                    self.add(link.header.frame_id, link.child_frame_id, decode_pose(link.transform))
            except InputError as error:
                faults.append(error)
        if faults:
            raise faults[0]

    @property
    def frames(self) -> list[str]:
        return sorted({*self._parents, *(parent for parent, _ in self._parents.values())})

    def find(self, frame: str, base: str = TRAIN_FRAME) -> np.ndarray | None:
        """The pose (4, 4) of `frame` in `base`, or None if no chain joins them."""
        above_frame, above_base = self._ancestors(frame), self._ancestors(base)
        shared = next((name for name in above_frame if name in above_base), None)
        return None if shared is None else np.linalg.inv(above_base[shared]) @ above_frame[shared]

    def pose(self, frame: str, base: str = TRAIN_FRAME) -> np.ndarray:
        """Like `find`, but a missing chain is an error: the identity would misplace the rails."""
        pose = self.find(frame, base)
        if pose is None:
            known = f"has only {', '.join(map(repr, self.frames[:12]))}" if self._parents else "is empty"
            raise InputError(f"no static transform from {frame!r} to {base!r} (/tf_static {known})")
        return pose

    def _ancestors(self, frame: str) -> dict[str, np.ndarray]:
        """The frame's pose in itself and in each frame above it, nearest first."""
        name, pose = frame.lstrip("/"), np.eye(4)
        poses: dict[str, np.ndarray] = {}
        while name not in poses:  # Ends at the root, or where a faulty tree loops.
            poses[name] = pose
            if name in self._parents:
                name, link = self._parents[name]
                pose = link @ pose
        return poses
