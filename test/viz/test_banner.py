"""The banner's colour and words, and labels that do not overlap."""

from itertools import combinations

import numpy as np
import pytest

from rail_bev_ros.geometry.scenes import Frame
from rail_bev_ros.onboard.results import Obstacle, Perception, Status
from rail_bev_ros.onboard.settings import OnboardSettings
from rail_bev_ros.viz import palette
from rail_bev_ros.viz.banner import figures, headline
from rail_bev_ros.viz.camera_view import overlay
from rail_bev_ros.viz.dashboard import dashboard
from rail_bev_ros.viz.text import Area, Tag, place_tags

SETTINGS = OnboardSettings()
SAFE = Status("clear", 100.0, "", stopping_m=70.0, speed_mps=10.0, permitted_mps=12.2)
CASES = [
    (SAFE, palette.GAUGE, "CLEAR to 100 m"),
    (SAFE._replace(stopping_m=101.0), palette.AMBER, "TOO FAST: CLEAR to 100 m"),
    (SAFE._replace(speed_mps=-1.0), palette.AMBER, "REVERSING: CLEAR to 100 m"),
    (SAFE._replace(level="warning"), palette.AMBER, "WARNING: CLEAR to 100 m"),
    (SAFE._replace(level="brake"), palette.RED, "BRAKE: CLEAR to 100 m"),
    (SAFE._replace(speed_mps=None, stopping_m=None), palette.GREY, "CLEAR to 100 m"),
    (SAFE._replace(state="blocked", blocked_m=130.0), palette.RED, "BLOCKED, clear to 100 m"),
    (Status("unknown", 0.0, "", level="brake"), palette.RED, "BRAKE: UNKNOWN"),
]


@pytest.mark.parametrize(("status", "colour", "words"), CASES)
def test_a_picture_is_green_only_if_the_train_is_known_to_stop_in_time(status, colour, words):
    frame, result = Frame(0, np.zeros((0, 4), np.float32)), Perception(0, status)
    assert headline(status) == words
    for picture in (dashboard(frame, result, SETTINGS), overlay(frame, result, SETTINGS, 160)):
        assert tuple(picture[1, 1]) == colour


def test_the_permitted_speed_is_never_rounded_up():
    assert figures(SAFE) == {"level": "none", "speed": "36 km/h", "permitted": "43 km/h"}


@pytest.mark.parametrize("seed", range(5))
def test_tags_in_a_crowd_cover_neither_each_other_nor_the_most_urgent_box(seed):
    corners, bounds = (
        np.random.default_rng(seed).normal((300, 150), (60, 20), (40, 2)),
        Area(50, 30, 600, 300),
    )
    tags = [Tag("pedestrian 100 m", palette.RED, Area(x, y, x + 10, y + 30)) for x, y in corners]
    placed, areas = zip(*place_tags(tags, bounds), strict=True)
    assert placed[0] is tags[0] and len(placed) > 4
    assert not any(a.overlaps(b) for a, b in combinations([tags[0].target, *areas], 2))
    assert (np.array(areas)[:, :2] >= bounds[:2]).all() and (np.array(areas)[:, 2:] <= bounds[2:]).all()


@pytest.mark.parametrize(("status", "colour", "words"), CASES)
def test_the_rviz_status_has_the_banners_colour_and_figures(status, colour, words):
    pytest.importorskip("rclpy")
    from rail_bev_ros.nodes.markers import status_marker

    marker = status_marker(status, SETTINGS)
    assert [255 * marker.color.b, 255 * marker.color.g, 255 * marker.color.r] == pytest.approx(colour)
    assert all(word in marker.text for word in (f"level:{status.level}", "speed:", "permitted:"))


def test_of_rviz_labels_that_would_overlap_only_the_most_urgent_is_shown():
    pytest.importorskip("rclpy")
    from rail_bev_ros.nodes.markers import obstacle_markers

    places = [(40, 2, "near"), (41, 0, "in_gauge"), (30, -12, "outside")]
    people = [Obstacle(1, "pedestrian", 1, (x, y, 1), (1, 1, 2), 0, zone=zone) for x, y, zone in places]
    markers = list(obstacle_markers(Perception(0, SAFE, obstacles=people), SETTINGS))
    assert [marker.text for marker in markers if marker.text] == ["pedestrian\n41m", "pedestrian\n30m"]
    assert sum(marker.ns == "boxes" for marker in markers) == 3
