"""One picture of a frame: the state, the bird's-eye view, the camera overlay and the nearest obstacles."""

import cv2
import numpy as np

from rail_bev_ros.geometry.scenes import Frame, Labels
from rail_bev_ros.onboard.results import Obstacle, Perception, Status
from rail_bev_ros.onboard.settings import OnboardSettings
from rail_bev_ros.viz import palette
from rail_bev_ros.viz.banner import draw_headline, figures
from rail_bev_ros.viz.birds_eye import birds_eye
from rail_bev_ros.viz.camera_view import overlay
from rail_bev_ros.viz.drawing import by_urgency, distance_m
from rail_bev_ros.viz.text import shortened, write

WIDTH, HEIGHT = 1600, 896
BANNER_PX, MAP_PX, VIEW_PX, GAP_PX = 64, 560, 672, 4
COLUMNS = {"obstacle": 20, "zone": 260, "ahead": 420, "aside": 550, "score": 680, "reached in": 790}
FIGURE_PX = 112
LISTED = 4


def dashboard(
    frame: Frame,
    perception: Perception,
    settings: OnboardSettings,
    reach_m: int | None = None,
    truth: Labels | None = None,
) -> np.ndarray:
    """A BGR picture of `WIDTH` by `HEIGHT`. Give a video one `reach_m`, so that its scale holds still."""
    picture = cv2.rectangle(
        np.empty((HEIGHT, WIDTH, 3), np.uint8), (0, 0), (WIDTH, HEIGHT), palette.PANEL, cv2.FILLED
    )
    _draw_banner(picture[:BANNER_PX], perception.status)
    size = (MAP_PX, HEIGHT - BANNER_PX)
    picture[BANNER_PX:, :MAP_PX] = birds_eye(frame.points, perception, settings, size, reach_m, truth)
    side = picture[BANNER_PX:, MAP_PX + GAP_PX :]
    view = overlay(frame, perception, settings, side.shape[1], VIEW_PX, truth, enlarge=True, banner=False)
    top, left = (VIEW_PX - view.shape[0]) // 2, (side.shape[1] - view.shape[1]) // 2
    side[top : top + view.shape[0], left : left + view.shape[1]] = view
    _draw_list(side[VIEW_PX:], perception)
    return picture


def _draw_banner(banner: np.ndarray, status: Status) -> None:
    draw_headline(banner[:, :MAP_PX], status, 1.15)
    stopping = "unknown" if status.stopping_m is None else f"{status.stopping_m:.0f} m"
    shown = {**figures(status), "stops in": stopping}
    left = WIDTH - len(shown) * FIGURE_PX
    write(banner, shortened(status.reason, left - MAP_PX - 44, 0.58), (MAP_PX + 24, 39), 0.58)
    colours = dict.fromkeys(("speed", "stops in"), palette.TEXT if status.can_stop else palette.AMBER)
    colours["level"] = {"none": palette.TEXT, "warning": palette.AMBER, "brake": palette.RED}[status.level]
    for index, (name, value) in enumerate(shown.items()):
        write(banner, name, (left + index * FIGURE_PX, 23), 0.48, palette.FAINT_TEXT)
        write(banner, value, (left + index * FIGURE_PX, 49), 0.65, colours.get(name, palette.TEXT))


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
        "" if obstacle.lateral_m is None else f"{obstacle.lateral_m:+z.1f} m",
        f"{obstacle.score:.2f}",
        "" if obstacle.ttc_s is None else f"{obstacle.ttc_s:.1f} s",
    ]
