"""The status in a few words and one colour, for the dashboard, the overlay and RViz."""

import cv2
import numpy as np

from rail_bev_ros.onboard.results import Status
from rail_bev_ros.viz import palette
from rail_bev_ros.viz.palette import Colour
from rail_bev_ros.viz.text import text_width, write


def status_colour(status: Status) -> Colour:
    """Green only if the line is clear, no level is raised, and the train is known to stop in time."""
    if status.state == "blocked" or status.level == "brake":
        return palette.RED
    if status.state == "unknown" or status.level != "none" or status.reversing or status.can_stop is False:
        return palette.AMBER
    return palette.GAUGE if status.can_stop else palette.GREY


def alert(status: Status) -> str:
    """What is most urgent beside the state, or ''."""
    if status.level != "none":
        return status.level.upper()
    return "REVERSING" if status.reversing else "TOO FAST" if status.can_stop is False else ""


def headline(status: Status) -> str:
    far = status.blocked_m is not None and round(status.blocked_m) > round(status.clear_m)
    state = {
        "clear": f"CLEAR to {status.clear_m:.0f} m",
        "blocked": f"BLOCKED{', clear to' if far else ' at'} {status.clear_m:.0f} m",
        "unknown": "UNKNOWN",
    }[status.state]
    return f"{alert(status)}: {state}" if alert(status) else state


def figures(status: Status) -> dict[str, str]:
    """The level and the speeds, by name. The permitted speed is rounded down."""
    return {
        "level": status.level,
        "speed": "unknown" if status.speed_mps is None else f"{round(3.6 * status.speed_mps)} km/h",
        "permitted": f"{int(3.6 * status.permitted_mps)} km/h",
    }


def draw_headline(area: np.ndarray, status: Status, size: float) -> None:
    """Fill the area with the status's colour and its headline."""
    area[:] = status_colour(status)
    _write_centred(area, headline(status), size, palette.BACKGROUND)


def draw_strip(picture: np.ndarray, status: Status) -> int:
    """Draw a banner of two lines across the top of a picture of any size, and return its height."""
    line_px = max(picture.shape[1] // 32, 12)
    if picture.shape[0] < 2 * line_px:
        return 0
    draw_headline(picture[:line_px], status, line_px / 48)
    lower = picture[line_px : line_px * 7 // 4]
    cv2.rectangle(lower, (0, 0), lower.shape[1::-1], palette.PANEL, cv2.FILLED)
    text = "    ".join(f"{name} {value}" for name, value in figures(status).items())
    _write_centred(lower, text, line_px / 60, palette.TEXT)
    return line_px * 7 // 4


def _write_centred(area: np.ndarray, text: str, size: float, colour: Colour) -> None:
    height, width = area.shape[:2]
    size *= min(0.93 * width / text_width(text, size), 1)
    write(area, text, ((width - text_width(text, size)) // 2, round(height / 2 + 10 * size)), size, colour)
