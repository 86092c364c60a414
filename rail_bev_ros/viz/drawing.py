"""What the bird's-eye view and the camera view share: both draw the same scene through a projection."""

from collections.abc import Callable, Sequence
from itertools import product

import cv2
import numpy as np

from rail_bev_ros.geometry.boxes import Box
from rail_bev_ros.geometry.corridor import Corridor
from rail_bev_ros.geometry.scenes import Labels
from rail_bev_ros.geometry.tracks import Track
from rail_bev_ros.onboard.results import ZONES, Obstacle, Perception
from rail_bev_ros.onboard.settings import OnboardSettings
from rail_bev_ros.viz import palette
from rail_bev_ros.viz.banner import status_colour
from rail_bev_ros.viz.palette import Colour
from rail_bev_ros.viz.text import MAX_TAGS, Area, Tag

# From train-frame points (N, 3) to pixels (N, 2), NaN where they cannot be drawn.
Projection = Callable[[np.ndarray], np.ndarray]

SUBPIXEL_BITS = 3
RING_PX = 8
_CORNERS = np.array(list(product((-0.5, 0.5), repeat=3)))
_EDGES = np.array([(a, a | bit) for a in range(8) for bit in (1, 2, 4) if not a & bit])
_LEVELS = np.linspace(min(palette.HEIGHT_COLOURS), max(palette.HEIGHT_COLOURS), 255)
_POINT_COLOURS = np.vstack(
    [
        palette.BACKGROUND,
        np.column_stack(
            [
                np.interp(_LEVELS, list(palette.HEIGHT_COLOURS), c)
                for c in zip(*palette.HEIGHT_COLOURS.values(), strict=True)
            ]
        ),
    ]
).astype(np.uint8)[:, None]


def point_picture(
    size: tuple[int, int], u: np.ndarray, v: np.ndarray, height_m: np.ndarray, dot: int = 1
) -> np.ndarray:
    """A picture of `size` (width, height) with the highest point at each pixel, coloured by its height."""
    width, height = size
    inside = (u >= 0) & (u < width) & (v >= 0) & (v < height)
    level = ((height_m[inside] - _LEVELS[0]) * (254 / np.ptp(_LEVELS))).clip(0, 254).astype(np.uint8) + 1
    levels = np.zeros((height, width), np.uint8)
    np.maximum.at(levels.reshape(-1), v[inside].astype(np.intp) * width + u[inside].astype(np.intp), level)
    return cv2.applyColorMap(cv2.dilate(levels, np.ones((dot, dot), np.uint8)), _POINT_COLOURS)


def by_urgency(obstacles: Sequence[Obstacle]) -> list[Obstacle]:
    return sorted(obstacles, key=lambda obstacle: (ZONES.index(obstacle.zone), distance_m(obstacle)))


def distance_m(obstacle: Obstacle) -> float:
    return obstacle.center[0] if obstacle.along_m is None else obstacle.along_m


def draw_scene(
    picture: np.ndarray,
    project: Projection,
    perception: Perception,
    settings: OnboardSettings,
    truth: Labels | None = None,
    thickness: int = 1,
) -> list[Tag]:
    """Draw the clear stretch of the gauge, the rails and the boxes, and any ground truth in white.

    Returns the obstacles' tags, most urgent first, to be drawn over everything else.
    """
    if perception.ego is not None and perception.status.clear_m > 0:
        _draw_gauge(picture, project, perception.ego, perception, settings)
    for track in sorted(perception.tracks, key=lambda track: track.ego):
        _draw_rails(picture, project, track, palette.EGO_RAIL if track.ego else palette.OTHER_RAIL, thickness)
    if truth is not None:
        for track in truth.tracks:
            _draw_rails(picture, project, track, palette.TRUTH, 1, dashed=True)
        _draw_lines(picture, _box_corners(project, truth.boxes)[:, _EDGES], palette.TRUTH, 1)
    obstacles = by_urgency(perception.obstacles)
    corners = _box_corners(project, obstacles)
    for zone in reversed(ZONES):
        chosen, colour = (
            corners[[obstacle.zone == zone for obstacle in obstacles]],
            palette.ZONE_COLOURS[zone],
        )
        _draw_lines(picture, chosen[:, _EDGES], colour, 1)
        if zone == ZONES[0]:  # Only the outline is bold, so that what is inside can still be seen.
            outlines = [cv2.convexHull(_fixed(box)) for box in chosen if np.isfinite(box).all()]
            cv2.polylines(picture, outlines, True, colour, 2, cv2.LINE_AA, SUBPIXEL_BITS)
        # A person is a pixel or two from above.
        for x, y in _fixed(chosen[np.ptp(chosen, axis=1).max(1) < RING_PX].mean(1)).tolist():
            cv2.circle(picture, (x, y), RING_PX << SUBPIXEL_BITS, colour, 1, cv2.LINE_AA, SUBPIXEL_BITS)
    return _tags(obstacles, corners, picture.shape[1::-1])


def _fixed(pixels: np.ndarray) -> np.ndarray:
    return (pixels.clip(-30_000, 30_000) * 2**SUBPIXEL_BITS).astype(np.int32)


def _draw_lines(picture: np.ndarray, segments: np.ndarray, colour: Colour, thickness: int) -> None:
    """Draw the segments (..., 2, 2) whose ends are both known."""
    segments = segments.reshape(-1, 2, 2)
    drawn = list(_fixed(segments[np.isfinite(segments).all((1, 2))]))
    cv2.polylines(picture, drawn, False, colour, thickness, cv2.LINE_AA, SUBPIXEL_BITS)


def _draw_path(
    picture: np.ndarray, pixels: np.ndarray, colour: Colour, thickness: int, step: int = 1
) -> None:
    _draw_lines(picture, np.stack([pixels[:-1], pixels[1:]], 1)[::step], colour, thickness)


def _draw_rails(
    picture: np.ndarray,
    project: Projection,
    track: Track,
    colour: Colour,
    thickness: int,
    dashed: bool = False,
) -> None:
    for rail in (track.left, track.right):
        _draw_path(picture, project(rail), colour, thickness, 2 if dashed else 1)


def _draw_gauge(
    picture: np.ndarray, project: Projection, ego: Track, perception: Perception, settings: OnboardSettings
) -> None:
    """The floor of the gauge as far as it is clear, and its outline where that ends."""
    profile, front_m = settings.clearance.outline, settings.train.front_offset_m
    corridor = Corridor(ego, ego.centre[0, 0] - front_m)
    along = np.linspace(0, perception.status.clear_m, 100)
    sides = [
        project(corridor.position(np.column_stack([along, np.full_like(along, side), np.zeros_like(along)])))
        for side in (profile.half_width_m, -profile.half_width_m)
    ]
    floor = np.vstack([sides[0], sides[1][::-1]])
    floor = floor[np.isfinite(floor).all(1)]
    if len(floor) > 2:
        tinted = cv2.fillPoly(picture.copy(), [_fixed(floor)], palette.GAUGE, cv2.LINE_8, SUBPIXEL_BITS)
        cv2.addWeighted(picture, 0.72, tinted, 0.28, 0, picture)
    outline = np.vstack([profile.polygon, profile.polygon[:1]])
    gate = project(corridor.position(np.column_stack([np.full(len(outline), along[-1]), outline])))
    _draw_path(picture, gate, status_colour(perception.status), 2)


def _box_corners(project: Projection, boxes: Sequence[Box] | Sequence[Obstacle]) -> np.ndarray:
    """Pixels (B, 8, 2)."""
    values = np.array([(*box.center, *box.size, box.yaw) for box in boxes]).reshape(-1, 1, 7)
    local = _CORNERS * values[..., 3:6]
    turned = (local[..., 0] + 1j * local[..., 1]) * np.exp(1j * values[..., 6])
    corners = np.stack([turned.real, turned.imag, local[..., 2]], -1) + values[..., :3]
    return project(corners.reshape(-1, 3)).reshape(-1, 8, 2)


def _tags(obstacles: list[Obstacle], corners: np.ndarray, size: tuple[int, ...]) -> list[Tag]:
    """A tag for each obstacle that shows in a picture of `size` (width, height)."""
    shown = np.flatnonzero(((corners >= 0) & (corners < size)).all(2).any(1))[: 3 * MAX_TAGS]
    tags = []
    for obstacle, pixels in ((obstacles[index], corners[index]) for index in shown):
        first, last = np.nanmin(pixels, 0), np.nanmax(pixels, 0)
        if (last - first).max() < RING_PX:
            first, last = (first + last) / 2 - RING_PX, (first + last) / 2 + RING_PX
        target = Area(*first.clip(0, size).tolist(), *last.clip(0, size).tolist())
        text = f"{obstacle.label} {distance_m(obstacle):.0f} m"
        tags.append(Tag(text, palette.ZONE_COLOURS[obstacle.zone], target))
    return tags
