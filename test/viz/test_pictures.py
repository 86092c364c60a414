from dataclasses import replace

import cv2
import numpy as np
import plain_recordings
import pytest
from straight_line import Oracle, pipeline

from rail_bev_ros.geometry.scenes import Frame
from rail_bev_ros.onboard.results import unknown
from rail_bev_ros.onboard.settings import OnboardSettings
from rail_bev_ros.viz import palette
from rail_bev_ros.viz.birds_eye import birds_eye
from rail_bev_ros.viz.camera_view import overlay
from rail_bev_ros.viz.dashboard import HEIGHT, WIDTH, dashboard
from rail_bev_ros.viz.video import write_video

SETTINGS = OnboardSettings()


@pytest.fixture(scope="module")
def blocked():
    return pipeline(Oracle(boxes=[plain_recordings.PERSON])).process(plain_recordings.frame())


def shows(picture, colour, pixel, reach=2):
    x, y = np.round(pixel).astype(int)
    return (
        np.abs(picture[y - reach : y + reach + 1, x - reach : x + reach + 1].astype(int) - colour).max(2) < 70
    ).any()


def test_the_overlay_lands_where_the_lens_puts_things(blocked):
    camera = replace(
        plain_recordings.CAMERA,
        width=640,
        height=480,
        intrinsics=np.array([[300.0, 0, 320], [0, 300, 240], [0, 0, 1]]),
        distortion=np.array([-0.3, 0, 0, 0, 0]),
    )
    frame = replace(plain_recordings.frame(), image=np.zeros((480, 640, 3), np.uint8), camera=camera)
    picture = overlay(frame, blocked, SETTINGS, max_width=320)
    rail, head = camera.project(np.array([[4, 0.7535, 0], [40, 0.25, 1.6]])) / 2
    assert picture.shape == (240, 320, 3) and not frame.image.any()
    assert shows(picture, palette.EGO_RAIL, rail, 1) and shows(picture, palette.RED, head)


def test_the_birds_eye_view_has_left_on_the_left(blocked):
    moved = replace(blocked, obstacles=[blocked.obstacles[0]._replace(center=(40, 7.2, 0), zone="near")])
    picture = birds_eye(plain_recordings.points(), moved, SETTINGS, (400, 452), reach_m=80)
    assert shows(picture, palette.AMBER, (100, 226), 5) and not shows(picture, palette.AMBER, (300, 226), 5)


def test_the_banner_has_the_states_colour_even_with_nothing_to_draw(blocked):
    empty = Frame(0, np.zeros((0, 4), np.float32))
    for frame, result, colour in (
        (plain_recordings.frame(), blocked, palette.RED),
        (empty, unknown(0, "Brücke \udcff" * 900, SETTINGS), palette.AMBER),
    ):
        picture = dashboard(frame, result, SETTINGS, truth=plain_recordings.LABELS)
        assert picture.shape == (HEIGHT, WIDTH, 3) and tuple(picture[5, 5]) == colour


def test_a_video_plays_back(tmp_path):
    with write_video(tmp_path / "a.mp4", 5) as add:
        for shade in (40, 120, 200):
            add(np.full((97 + shade, 129, 3), shade, np.uint8))
    video = cv2.VideoCapture(str(tmp_path / "a.mp4"))
    assert [video.read()[1].mean() for _ in range(3)] == pytest.approx([40, 120, 200], abs=6)
    assert video.get(cv2.CAP_PROP_FPS) == 5 and not video.read()[0]
