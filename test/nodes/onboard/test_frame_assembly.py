"""Pairing and gathering, on a made-up clock."""

from types import SimpleNamespace

import pytest

pytest.importorskip("message_filters")

from rail_bev_ros.nodes.onboard.frame_assembly import Gatherer
from rail_bev_ros.nodes.onboard.outputs import header_at
from rail_bev_ros.nodes.onboard.settings import NodeSettings
from rail_bev_ros.nodes.onboard.streams import Stream
from rail_bev_ros.nodes.onboard.synchroniser import PATIENCE, Pairing


def gatherer(lidars=1):
    settings = NodeSettings()
    streams = [Stream(f"/lidar_{index}", settings) for index in range(lidars)]
    return Gatherer(
        streams, [Stream("/image", settings), Stream("/jpeg", settings)], Pairing(settings), settings
    )


def run(gathering, *sensors, until_ms=2000):
    """Each sensor is (stream, period, delay, last stamp), in ms. Returns each bundle and its wait."""
    taken = []
    for now in range(1, until_ms):
        for stream, period, delay, last in sensors:
            if 0 <= now - delay <= last and (now - delay) % period == 0:
                message = SimpleNamespace(header=header_at(100 + (now - delay) / 1000, ""))
                gathering.add(stream, stream.add(message, now / 1000))
        if bundle := gathering.take(now / 1000):
            taken.append((bundle, round(now - 1000 * bundle.lead.at)))
    return taken


@pytest.mark.parametrize(("period", "delay", "waited"), [(100, 60, 0), (100, 150, 30), (33, 10, 0)])
def test_a_cloud_gets_its_nearest_image_and_waits_no_longer_than_that_takes(period, delay, waited):
    g = gatherer()
    taken = run(g, (g.lidars[0], 100, 120, 1700), (g.cameras[0], period, delay, 2000))[1:]
    assert len(taken) == 17 and {wait for _, wait in taken} == {waited}
    assert all(abs(bundle.image.stamp - bundle.lead.stamp) <= period / 2000 for bundle, _ in taken)


def test_a_dead_camera_costs_no_frame_and_soon_no_time():
    g = gatherer()
    taken = run(g, (g.lidars[0], 100, 10, 1800), (g.cameras[0], 100, 5, 400))
    assert len(taken) == 19 and g.dropped == 0
    assert [wait > 0 for _, wait in taken[5:]] == [True] * PATIENCE + [False] * (14 - PATIENCE)
    assert taken[-1][0].warnings == ["camera left out: no image on /image for 1.4 s: nothing publishes it"]


def test_a_late_camera_is_not_waited_for():
    g = gatherer()
    taken = run(g, (g.lidars[0], 100, 10, 1800), (g.cameras[0], 100, 260, 1800))
    assert [wait for _, wait in taken] == [0] * 19
    assert "they come 0.25 s after" in taken[-1][0].warnings[0]


def test_raw_images_are_preferred_while_they_come():
    g = gatherer()
    taken = run(g, (g.lidars[0], 100, 20, 1800), (g.cameras[0], 100, 5, 500), (g.cameras[1], 100, 9, 1800))
    assert (taken[3][0].image.topic, taken[-1][0].image.topic) == ("/image", "/jpeg")


def test_a_fast_lidar_cannot_put_off_the_deadline():
    g = gatherer()
    g.pairing = SimpleNamespace(expected=True, add_cloud=lambda _: None, image_for=lambda _: None)
    taken = run(g, (g.lidars[0], 10, 1, 1000), until_ms=1000)
    assert len(taken) >= 10 and all(wait < 10 for _, wait in taken) and g.dropped > 80


def test_lidars_are_matched_by_stamp_and_the_second_takes_over_from_the_first():
    g = gatherer(2)
    taken = run(g, (g.lidars[0], 100, 10, 800), (g.lidars[1], 100, 25, 1800))
    assert all(b.clouds[0].stamp == b.clouds[1].stamp and wait == 15 for b, wait in taken[1:9])
    assert len(taken) >= 17 and list(taken[-1][0].clouds) == [1]
    assert taken[-1][0].warnings[0].startswith("LiDAR left out: no cloud on /lidar_0")


@pytest.mark.parametrize("late", [0, 1])
def test_a_lidar_that_is_on_time_sets_the_pace_while_the_other_is_late(late):
    g = gatherer(2)
    slow, prompt = g.lidars[late], g.lidars[1 - late]
    slow.add(SimpleNamespace(header=header_at(99.9, "")), -0.1)
    taken = run(g, (slow, 100, 720, 1800), (prompt, 100, 10, 1800))
    assert all(bundle.lead.topic == prompt.topic and not bundle.lead.late for bundle, _ in taken[8:])
    assert len(taken) >= 18 and taken[-1][0].clouds[late].late


@pytest.mark.parametrize("period", [50, 100, 200])
def test_silence_is_three_measured_periods(period):
    g = gatherer()
    assert g.silence(0).startswith("no cloud yet on /lidar_0")
    run(g, (g.lidars[0], period, 1, 1000))
    assert not g.silence(1 + 2.9 * period / 1000) and g.silence(1 + 3.1 * period / 1000)


def test_a_slow_lidar_does_not_stretch_the_watchdog_past_stale_s():
    g = gatherer()
    run(g, (g.lidars[0], 5000, 1, 10_000), until_ms=10_010)
    assert g.silence(12.1)


def test_gaps_that_the_transport_does_not_own_up_to_were_overwritten_here():
    stream = Stream("/points", NodeSettings())
    stream.publishers, stream.lost = 1, 2
    for sequence in (7, 8, 14, 1, 2):  # The publisher restarts.
        stream.add(SimpleNamespace(header=header_at(0, "")), 0.0, sequence)
    assert (stream.received, stream.overwritten) == (5, 3)
