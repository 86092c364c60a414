from dataclasses import replace

import numpy as np
import pytest
from straight_line import Oracle, cube, drive, judge, person, pipeline, scan, track

from rail_bev_ros.geometry.scenes import Frame
from rail_bev_ros.onboard.alarm import permitted_speed, stopping_distance
from rail_bev_ros.onboard.settings import TrainSettings


def levels(results):
    return [result.status.level for result in results]


@pytest.mark.parametrize("clear_m", [0, 12.5, 140, 2000])
def test_the_permitted_speed_stops_the_train_at_the_end_of_what_is_clear(clear_m):
    train = TrainSettings()
    assert stopping_distance(permitted_speed(clear_m, train), train) == pytest.approx(clear_m)


@pytest.mark.parametrize("speed_mps", [5.0, 30.0])
def test_an_empty_line_raises_nothing_even_where_the_train_is_too_fast_for_its_view(speed_mps):
    (*_, last) = results = drive(3, speed_mps)
    assert levels(results) == ["none"] * 3
    assert last.status.speed_mps == speed_mps
    assert last.status.can_stop == (speed_mps <= last.status.permitted_mps) == (speed_mps == 5)


def test_an_obstacle_warns_at_once_and_brakes_in_its_second_frame():
    assert levels(drive(3, 10.0, [cube(50)])) == ["warning", "brake", "brake"]


def test_an_obstacle_far_past_the_stopping_distance_only_warns():
    assert levels(drive(3, 2.0, [cube(60)])) == ["warning"] * 3


def test_with_no_speed_any_obstacle_is_too_near():
    results = drive(2, 0.0, [cube(60)], edit=lambda frame: replace(frame, speed_mps=None))
    assert (results[-1].status.speed_mps, results[-1].status.level) == (None, "brake")


def test_brake_is_held_through_a_failed_sensor_and_then_released():
    def fails(frame):
        return replace(frame, points=frame.points[:0]) if frame.stamp > 0.15 else frame

    results = drive(7, 10.0, [cube(50)], edit=fails, alarm__hold_s=0.35)
    assert levels(results) == ["warning", *["brake"] * 4, "none", "none"]
    assert (results[2].status.state, results[2].status.permitted_mps) == ("unknown", 0)


def test_a_train_that_reverses_is_never_told_that_it_can_stop():
    status = judge(scan(), speed_mps=-4.0).status
    assert (status.speed_mps, status.can_stop, status.permitted_mps) == (-4, None, 0)


@pytest.mark.parametrize(
    ("start_m", "inward_mps", "level"),
    [(5, 1.4, "warning"), (-5, 1.4, "warning"), (5, 0, "none"), (4, -1.4, "none")],
)
def test_a_person_who_walks_towards_the_track_gives_a_warning_before_entering(start_m, inward_mps, level):
    side = 1 if start_m > 0 else -1
    (*_, last) = drive(10, boxes_at=lambda t: [person(90, start_m - side * inward_mps * t)])
    assert (last.status.state, last.status.level) == ("clear", level)


def test_someone_who_stands_beside_a_curve_gives_no_warning_though_odometry_has_no_rate_of_turn():
    def on_circle(angle, radius_m):
        return radius_m * np.sin(angle), 500 - radius_m * np.cos(angle)

    oracle = Oracle([track(100, y=lambda x: 500 - np.sqrt(500**2 - x**2))])
    line = pipeline(oracle)
    for k in range(10):
        oracle.boxes = [person(*on_circle((70 - 2.5 * k) / 500, 500 + side)) for side in (-4, 4)]
        assert line.process(Frame(k / 10, scan(masts=(), seed=k), speed_mps=25.0)).status.level == "none"


def test_a_person_who_arrives_after_the_train_has_passed_gives_no_warning():
    def walking(t):
        return [person(40, 9 - 1.4 * t)]

    short, long = (drive(10, 20.0, boxes_at=walking, train__length_m=m)[-1] for m in (20.0, 300.0))
    assert levels([short, long]) == ["none", "warning"]


@pytest.mark.parametrize("speed_mps", [0.0, 25.0])
def test_ids_last_through_half_a_second_out_of_sight(speed_mps):
    def people(t):
        return [] if 0.35 < t < 0.85 else [person(70, 6 - 1.4 * t), person(73 + t, 4)]

    ids = [[obstacle.id for obstacle in r.obstacles] for r in drive(11, speed_mps, boxes_at=people)]
    assert ids == [[1, 2]] * 4 + [[]] * 5 + [[1, 2]] * 2
