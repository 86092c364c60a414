"""The driver's view: results over the camera image, or over the points where there is no camera."""

import cv2
import numpy as np

from rail_bev_ros.geometry.cameras import Camera
from rail_bev_ros.geometry.frames import OPTICAL_IN_BODY, pose_from_xyz_rpy, transform
from rail_bev_ros.geometry.scenes import Frame, Labels
from rail_bev_ros.onboard.results import Perception
from rail_bev_ros.onboard.settings import OnboardSettings
from rail_bev_ros.viz.banner import draw_strip
from rail_bev_ros.viz.drawing import draw_scene, point_picture
from rail_bev_ros.viz.text import Area, draw_tags

# Above and behind the cab, so that the sparse far points do not all fall on the horizon.
VIEWPOINT = pose_from_xyz_rpy([-9.0, 0.0, 6.0, 0.0, 0.16, 0.0]) @ OPTICAL_IN_BODY
# A lens polynomial folds directions far outside the image back into it.
VIEW_MARGIN = 1.6


def overlay(
    frame: Frame,
    perception: Perception,
    settings: OnboardSettings,
    max_width: int = 1280,
    max_height: int = 1024,
    truth: Labels | None = None,
    enlarge: bool = False,
    banner: bool = True,
) -> np.ndarray:
    """A new BGR picture no larger than the limits, nor than the image unless told to `enlarge` it."""
    if frame.image is not None and frame.camera is not None:
        camera, (height, width) = frame.camera, frame.image.shape[:2]
        scale = min(max_width / width, max_height / height, np.inf if enlarge else 1.0)
        size = (max(round(width * scale), 1), max(round(height * scale), 1))
        picture = cv2.resize(frame.image, size, interpolation=cv2.INTER_LINEAR)
    else:
        size, focal = (max_width, min(max_height, max_width * 2 // 3)), 1.25 * max_width
        camera = Camera(
            *size, np.array([[focal, 0, size[0] / 2], [0, focal, size[1] / 2], [0, 0, 1]]), VIEWPOINT
        )
        projection = camera.projection.astype(np.float32)
        u, v, depth = projection[:, :3] @ frame.points[:, :3].T + projection[:, 3:]
        depth[depth < 1] = np.nan
        picture = point_picture(size, u / depth, v / depth, frame.points[:, 2], dot=2)
    to_optical = np.linalg.inv(camera.pose)
    limit = VIEW_MARGIN * np.hypot(camera.width, camera.height) / 2 / camera.intrinsics[0, 0]

    def project(xyz: np.ndarray) -> np.ndarray:
        optical = transform(to_optical, xyz)
        visible = np.hypot(optical[:, 0], optical[:, 1]) < limit * optical[:, 2]
        return camera.project(np.where(visible[:, None], xyz, np.nan)) * (size[0] / max(camera.width, 1))

    tags = draw_scene(picture, project, perception, settings, truth, thickness=2)
    top = draw_strip(picture, perception.status) if banner else 0
    draw_tags(picture, tags, Area(0, top, *size))
    return picture
