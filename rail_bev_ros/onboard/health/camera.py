"""Whether a frame's image and its calibration are fit to be used."""

import numpy as np

from rail_bev_ros.geometry.cameras import Camera

_LINE_AHEAD = np.array([[x, 0.0, 1.0] for x in (15, 30, 60, 120)]).T


def camera_fault(image: np.ndarray, camera: Camera) -> str:
    """Why the camera must be left out, or ''."""
    height, width = image.shape[:2]
    if (width, height) != (camera.width, camera.height):
        return f"its calibration is for {camera.width}x{camera.height} pixels, its image {width}x{height}"
    sample = image[height // 48 :: height // 24 + 1, width // 64 :: width // 32 + 1]
    darkest, brightest = int(sample.min()), int(sample.max())
    if brightest < 16:
        return "its image is black"
    if brightest - darkest < 6:
        return "its image is blank"
    fault = _calibration_fault(camera)
    return fault and f"its calibration is wrong: {fault}"


def _calibration_fault(camera: Camera) -> str:
    if not all(np.isfinite(part).all() for part in (camera.intrinsics, camera.pose, camera.distortion)):
        return "it holds numbers that are not finite"
    (fx, _, cx), (_, fy, cy), _ = camera.intrinsics.tolist()
    if not (0.1 * camera.width < fx < 50 * camera.width and 0.5 * fx < fy < 2 * fx):
        return f"focal lengths of {fx:g} and {fy:g} pixels"
    if not (0 < cx < camera.width and 0 < cy < camera.height):
        return "the principal point is outside the image"
    x, y, z = camera.pose[:3, 3].tolist()
    if abs(x) > 40 or abs(y) > 6 or not 0 < z < 7:
        return f"the camera is at ({x:.1f}, {y:.1f}, {z:.1f}) m, which is not on the train"
    u, v, depth = camera.intrinsics @ camera.pose[:3, :3].T @ (_LINE_AHEAD - camera.pose[:3, 3:])
    if not ((u > 0) & (u < camera.width * depth) & (v > 0) & (v < camera.height * depth)).any():
        return "the camera does not face the line ahead"
    return ""
