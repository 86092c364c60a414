"""The frame from above, with the train at the bottom."""

import cv2
import numpy as np

from rail_bev_ros.geometry.scenes import Labels
from rail_bev_ros.onboard.results import Perception
from rail_bev_ros.onboard.settings import OnboardSettings
from rail_bev_ros.viz import palette
from rail_bev_ros.viz.drawing import draw_scene, point_picture
from rail_bev_ros.viz.text import Area, draw_tags, write

# How far ahead a picture may reach, and the spacing of its grid, in metres.
GRIDS_M = {80: 10, 160: 20, 250: 25}
# A railway is long and narrow: at one scale the two rails would merge.
HALF_WIDTH_PER_REACH = 0.18
MARGIN_PX, SCALE_PX = 26, 52


def choose_reach(points: np.ndarray, perception: Perception) -> int:
    """The shortest reach that shows every obstacle and all but the last few points."""
    sample = np.append(points[:: len(points) // 20_000 + 1, 0], 0)
    farthest = max([np.quantile(sample, 0.998), *(obstacle.center[0] for obstacle in perception.obstacles)])
    return next((reach for reach in GRIDS_M if farthest <= reach), max(GRIDS_M))


def birds_eye(
    points: np.ndarray,
    perception: Perception,
    settings: OnboardSettings,
    size: tuple[int, int] = (560, 836),
    reach_m: int | None = None,
    truth: Labels | None = None,
) -> np.ndarray:
    """A BGR picture of `size` (width, height). `reach_m` is a key of `GRIDS_M`."""
    reach_m = reach_m or choose_reach(points, perception)
    (width, height), half_width_m = size, reach_m * HALF_WIDTH_PER_REACH
    across, along = width / (2 * half_width_m), (height - 2 * MARGIN_PX) / reach_m

    def place(x: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return width / 2 - across * y, height - MARGIN_PX - along * x

    picture = point_picture(size, *place(points[:, 0], points[:, 1]), points[:, 2])
    spacing = GRIDS_M[reach_m]
    ahead, aside = np.arange(0, reach_m + 1, spacing), np.arange(-2, 3) * (reach_m // 80 * 5)
    columns, rows = (values.astype(int).tolist() for values in place(ahead, aside))
    picture[rows] = np.maximum(picture[rows], palette.GRID)
    picture[:, columns] = np.maximum(picture[:, columns], palette.GRID)
    tags = draw_scene(
        picture, lambda xyz: np.column_stack(place(xyz[:, 0], xyz[:, 1])), perception, settings, truth
    )
    # The scales lie on dimmed edges, which no tag enters.
    picture[:, :SCALE_PX] //= 3
    picture[height - MARGIN_PX + 4 :, SCALE_PX:] //= 3
    for metres, row in zip(ahead, rows, strict=True):
        write(picture, f"{metres} m", (6, row + 4), 0.42, palette.FAINT_TEXT)
    for metres, column in zip(aside, columns, strict=True):
        write(picture, f"{metres:+}" if metres else "", (column - 10, height - 7), 0.42, palette.FAINT_TEXT)
    front = np.array([0, -1.5, -60, -60, -1.5, 0]) + settings.train.front_offset_m
    train = np.column_stack(place(front, np.array([0.7, 1.4, 1.4, -1.4, -1.4, -0.7])))
    cv2.fillPoly(picture, [train.round().astype(np.int32)], palette.TEXT, cv2.LINE_AA)
    draw_tags(picture, tags, Area(SCALE_PX, 0, width, height - MARGIN_PX))
    return picture
