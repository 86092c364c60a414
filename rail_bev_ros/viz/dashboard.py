"""One picture of a frame: the state, the bird's-eye view, the camera overlay and the nearest obstacles."""

import cv2
import numpy as np

from rail_bev_ros.geometry.scenes import Frame, Labels
from rail_bev_ros.onboard.results import Obstacle, Perception, Status
from rail_bev_ros.onboard.settings import OnboardSettings
from rail_bev_ros.viz import palette
from rail_bev_ros.viz.birds_eye import birds_eye
from rail_bev_ros.viz.camera_view import overlay
from rail_bev_ros.viz.drawing import by_urgency, distance_m, shortened, text_width, write

WIDTH, HEIGHT = 1600, 896
BANNER_PX, MAP_PX, VIEW_PX, GAP_PX = 64, 560, 672, 4
COLUMNS = {"obstacle": 20, "zone": 260, "ahead": 420, "aside": 550, "score": 680, "reached in": 790}
LISTED = 4


def dashboard(
    frame: Frame,
    perception: Perception,
    settings: OnboardSettings,
    reach_m: int | None = None,
    truth: Labels | None = None,
    view: np.ndarray | None = None,
) -> np.ndarray:
    """A BGR picture of `WIDTH` by `HEIGHT`. Give a video one `reach_m`, so that its scale holds still.

    `view` is an overlay that was drawn already.
    """
    picture = cv2.rectangle(
        np.empty((HEIGHT, WIDTH, 3), np.uint8), (0, 0), (WIDTH, HEIGHT), palette.PANEL, cv2.FILLED
    )
    _draw_banner(picture[:BANNER_PX], perception.status, frame.speed_mps)
    size = (MAP_PX, HEIGHT - BANNER_PX)
    picture[BANNER_PX:, :MAP_PX] = birds_eye(frame.points, perception, settings, size, reach_m, truth)
    side = picture[BANNER_PX:, MAP_PX + GAP_PX :]
    if view is None:
        view = overlay(frame, perception, settings, side.shape[1], VIEW_PX, truth, enlarge=True)
    else:
        scale = min(side.shape[1] / view.shape[1], VIEW_PX / view.shape[0])
        view = cv2.resize(view, (int(view.shape[1] * scale), int(view.shape[0] * scale)))
    top, left = (VIEW_PX - view.shape[0]) // 2, (side.shape[1] - view.shape[1]) // 2
    side[top : top + view.shape[0], left : left + view.shape[1]] = view
    _draw_list(side[VIEW_PX:], perception)
    return picture


def _draw_banner(banner: np.ndarray, status: Status, speed_mps: float | None) -> None:
    headline = {
        "clear": f"CLEAR to {status.clear_m:.0f} m",
        "blocked": f"BLOCKED at {status.clear_m:.0f} m",
        "unknown": "UNKNOWN",
    }[status.state]
    cv2.rectangle(banner, (0, 0), (MAP_PX - 1, BANNER_PX), palette.STATE_COLOURS[status.state], cv2.FILLED)
    write(banner, headline, ((MAP_PX - text_width(headline, 1.15)) // 2, 44), 1.15, palette.BACKGROUND)
    motion = "" if speed_mps is None else f"{3.6 * speed_mps:.0f} km/h"
    if status.stopping_m is not None:
        motion += f", stops in {status.stopping_m:.0f} m"
    right = WIDTH - 20 - text_width(motion, 0.65)
    write(banner, shortened(status.reason, right - MAP_PX - 40, 0.65), (MAP_PX + 24, 40), 0.65)
    write(banner, motion, (right, 40), 0.65, palette.AMBER if status.can_stop is False else palette.TEXT)


def _draw_list(panel: np.ndarray, perception: Perception) -> None:
    for name, column in COLUMNS.items():
        write(panel, name, (column, 24), 0.48, palette.FAINT_TEXT)
    for row, obstacle in enumerate(by_urgency(perception.obstacles)[:LISTED]):
        for text, column in zip(_cells(obstacle), COLUMNS.values(), strict=True):
            write(panel, text, (column, 49 + 24 * row), 0.55, palette.ZONE_COLOURS[obstacle.zone])
    sensors = "LiDAR and camera" if perception.camera_used else "LiDAR only"
    notes = [sensors, f"tracks: {len(perception.tracks)}", f"obstacles: {len(perception.obstacles)}"]
    line = shortened("  |  ".join([*notes, *perception.warnings]), panel.shape[1] - 40, 0.48)
    write(panel, line, (20, 149), 0.48, palette.FAINT_TEXT)


def _cells(obstacle: Obstacle) -> list[str]:
    return [
        f"{obstacle.label} {obstacle.id}",
        obstacle.zone.replace("_", " "),
        f"{distance_m(obstacle):.1f} m",
        "" if obstacle.lateral_m is None else f"{obstacle.lateral_m:+.1f} m",
        f"{obstacle.score:.2f}",
        "" if obstacle.ttc_s is None else f"{obstacle.ttc_s:.1f} s",
    ]
