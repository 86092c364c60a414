"""OSDaR23's annotations as tracks and boxes, its classes, and its official split."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
import yaml
from scipy.spatial.transform import Rotation

from rail_bev_ros.errors import InputError
from rail_bev_ros.geometry.boxes import LABELS, Box
from rail_bev_ros.geometry.scenes import Labels
from rail_bev_ros.geometry.tracks import RAIL_HEAD_WIDTH_M, Track
from rail_bev_ros.io.faults import blame
from rail_bev_ros.io.formats.openlabel import Annotation, LabelledFrame, Object
from rail_bev_ros.sources.ground_truth import pair_rails

IGNORE, BACKGROUND = "ignore", "background"
CLASSES = {
    "person": "pedestrian",
    "road_vehicle": "car",
    **dict.fromkeys(("bicycle", "motorcycle", "animal", "wheelchair", "buffer_stop"), "obstacle"),
    **dict.fromkeys(
        ("crowd", "group_of_bicycles", "group_of_animals", "drag_shoe", "flame", "smoke"), IGNORE
    ),
    **dict.fromkeys(("train", "wagons"), IGNORE),
    **dict.fromkeys(("track", "transition", "switch", "catenary_pole"), BACKGROUND),
    **dict.fromkeys(("signal_pole", "signal", "signal_bridge"), BACKGROUND),
}
SPLITS = {
    "train": "1.2 3.1 3.3 4.3 5.1 6.2 8.1 8.2 9.1 12.1 14.1 15.1 20.1 21.1 21.2",
    "val": "2.1 3.4 4.2 4.5 6.1 7.2 9.3 9.4 9.5 9.7 11.1 14.2 14.3 18.1 21.3",
    "test": "1.1 3.2 4.1 4.4 5.2 7.1 7.3 8.3 9.2 9.6 10.1 13.1 16.1 17.1 19.1",
}
FEWEST_POINTS = 5
# The rails are drawn from above, with every height left at zero.
RAIL_SIGMA_M = (0.05, 1.0)


def read_classes(path: Path | None) -> dict[str, str]:
    """The default mapping of OSDaR23's classes, changed by a YAML file of `class: target` lines."""
    if path is None:
        return CLASSES
    with blame(path, "a class mapping"):
        changes = yaml.safe_load(path.read_bytes())
        if not isinstance(changes, dict):
            raise InputError("expected lines such as `train: obstacle`")
        for name, target in changes.items():
            if name not in CLASSES:
                raise InputError(f"{name!r} is none of OSDaR23's classes: {', '.join(CLASSES)}")
            if target not in (*LABELS, IGNORE, BACKGROUND):
                raise InputError(f"{name}: {target!r} is none of {', '.join((*LABELS, IGNORE, BACKGROUND))}")
    return {**CLASSES, **changes}


def frame_labels(frame: LabelledFrame, objects: Mapping[str, Object], classes: Mapping[str, str]) -> Labels:
    """A frame's LiDAR annotations. They are partial: much that is there has none."""
    labels = Labels([], [], [], partial=True)
    for uid, seen in frame.objects.items():
        target, data = classes.get(objects[uid].type, IGNORE), seen.object_data
        points = min((len(entry.val) for entry in _of_lidar(data.vec)), default=FEWEST_POINTS)
        if target != BACKGROUND:
            scored = target != IGNORE and points >= FEWEST_POINTS
            boxes = (_box(cuboid.val, target) for cuboid in _of_lidar(data.cuboid))
            (labels.boxes if scored else labels.ignored).extend(boxes)
        if track := _track(_of_lidar(data.poly3d)):
            labels.tracks.append(track)
    return labels


def _of_lidar(annotations: list[Annotation]) -> list[Annotation]:
    return [entry for entry in annotations if entry.coordinate_system == "lidar"]


def _box(cuboid: list[float], label: str) -> Box:
    x, y, z, *quaternion, length, width, height = cuboid
    forward = Rotation.from_quat(quaternion).as_matrix()[:, 0]
    return Box(label, 1.0, (x, y, z), (length, width, height), float(np.arctan2(forward[1], forward[0])))


def _track(pieces: list[Annotation]) -> Track | None:
    """The labels mark the rails' inner faces, so each moves out to the middle of its head."""
    sides = []
    for side in ("leftRail", "rightRail"):
        lines = [np.reshape(piece.val, (-1, 3)) for piece in pieces if piece.attribute("railSide") == side]
        lines = [line if line[0, 0] <= line[-1, 0] else line[::-1] for line in lines if len(line) > 1]
        if not lines:
            return None
        sides.append(np.vstack(sorted(lines, key=lambda line: line[0, 0])))
    track = pair_rails(sides[0], sides[1], ego=pieces[0].attribute("trackID") in ("0", 0))
    if track is None:
        return None
    across = track.left - track.right
    spacing = np.linalg.norm(across, axis=1, keepdims=True)
    if not 1.2 < np.median(spacing) < 1.7:
        return None
    outward = across / spacing.clip(1e-3) * RAIL_HEAD_WIDTH_M / 2
    return Track(
        track.left + outward, track.right - outward, track.ego, 1.0, np.tile(RAIL_SIGMA_M, (len(across), 1))
    )
