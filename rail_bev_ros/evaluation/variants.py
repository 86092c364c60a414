"""The paper's ablation and the robustness sweep: other settings, or spoilt sensors, on the same frames."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import cv2
import numpy as np
from scipy.spatial.transform import Rotation

from rail_bev_ros.geometry.frames import make_pose
from rail_bev_ros.geometry.scenes import Frame

Spoiler = Callable[[Frame, np.random.Generator], Frame]

FOG_VISIBILITY_M = 200.0
# In clear air half the returns would be lost at this range; targets differ by a factor of about 1.5.
FOG_REACH_M = 250.0
FOG_BACKSCATTER = 0.002
FOG_IMAGE_DEPTH_M = 60.0


class Variant(NamedTuple):
    """`spoil` changes each frame, and `changes` the settings, by dotted name."""

    name: str
    spoil: Spoiler
    changes: Mapping[str, bool]


def unchanged(frame: Frame, rng: np.random.Generator) -> Frame:
    return frame


def without_camera(frame: Frame, rng: np.random.Generator) -> Frame:
    return replace(frame, image=None, camera=None)


def miscalibrated(frame: Frame, rng: np.random.Generator, degrees: float) -> Frame:
    """Turn the camera's calibration about a random axis across its view, which moves the whole image."""
    if frame.camera is None:
        return frame
    bearing = rng.uniform(0, 2 * np.pi)
    turn = Rotation.from_rotvec(np.radians(degrees) * np.array([np.cos(bearing), np.sin(bearing), 0]))
    return replace(frame, camera=replace(frame.camera, pose=frame.camera.pose @ make_pose((0, 0, 0), turn)))


def half_the_points(frame: Frame, rng: np.random.Generator) -> Frame:
    return _keep(frame, frame.points, rng.random(len(frame.points), np.float32) < 0.5)


def fogged(frame: Frame, rng: np.random.Generator) -> Frame:
    """A model of fog that applies to real frames too.

    Returns fade over the way out and back and are lost when too faint, a few beams come back from the fog
    itself within 15 m, and the image loses contrast.
    """
    points, count = frame.points.copy(), len(frame.points)
    eye = np.zeros(3, np.float32) if frame.origins is None else frame.origins.mean(0).astype(np.float32)
    offsets = points[:, :3] - eye
    range_m = np.sqrt(np.einsum("ij,ij->i", offsets, offsets)).clip(0.1)
    fading = np.exp(-3 * range_m / FOG_VISIBILITY_M)  # One way; visibility is where 5% is left.
    reach_m = np.maximum(FOG_REACH_M * np.exp(0.4 * rng.standard_normal(count, np.float32)), range_m)
    kept = fading * reach_m >= range_m
    points[:, 3] *= fading**2
    scattered = rng.choice(count, int(FOG_BACKSCATTER * count), replace=False)
    share = np.minimum(rng.uniform(1, 15, len(scattered)) / range_m[scattered], 1)
    points[scattered, :3], points[scattered, 3], kept[scattered] = (
        eye + offsets[scattered] * share[:, None],
        0,
        True,
    )
    contrast = np.exp(-3 * FOG_IMAGE_DEPTH_M / FOG_VISIBILITY_M)
    image = (
        None
        if frame.image is None
        else cv2.convertScaleAbs(frame.image, alpha=contrast, beta=200 * (1 - contrast))
    )
    return replace(_keep(frame, points, kept), image=image)


def _keep(frame: Frame, points: np.ndarray, kept: np.ndarray) -> Frame:
    sensor = None if frame.sensor is None else frame.sensor[kept]
    return replace(frame, points=np.compress(kept, points, axis=0), sensor=sensor)


def _steps(corridor: bool, recovery: bool) -> dict[str, bool]:
    return {"detection.corridor_refinement": corridor, "detection.recovery": recovery}


AS_CONFIGURED = Variant("as configured", unchanged, {})
ABLATION = (
    Variant("LiDAR", without_camera, _steps(False, False)),
    Variant("+ RGB", unchanged, _steps(False, False)),
    Variant("+ corridor", unchanged, _steps(True, False)),
    Variant("+ track consistency", unchanged, _steps(True, True)),
)
ROBUSTNESS = (
    Variant("camera off", without_camera, {}),
    *(Variant(f"calibration off by {d:g} deg", partial(miscalibrated, degrees=d), {}) for d in (0.5, 1, 2)),
    Variant("half the points", half_the_points, {}),
    Variant(f"fog, {FOG_VISIBILITY_M:g} m visibility", fogged, {}),
)
