import numpy as np
import pytest
from straight_line import (
    BED_M,
    HUTS,
    ORIGIN,
    RINGS_DEG,
    Block,
    cube,
    judge,
    pipeline,
    scan,
    track,
    with_points,
)

from rail_bev_ros.geometry.corridor import Corridor
from rail_bev_ros.geometry.tracks import Track
from rail_bev_ros.onboard.sweeps import Sweep, SweepMerger


@pytest.mark.parametrize("origin", [ORIGIN, None], ids=["known origin", "unknown origin"])
@pytest.mark.parametrize("x", [8, 20, 35, 48])
@pytest.mark.parametrize("size", [(0.7, 0.7), (0.5, 1.8), (3.0, 4.0)], ids=["box", "person", "wagon"])
def test_a_thing_that_returns_no_light_is_not_clear(origin, x, size):
    dark = Block((x, x + 0.7), (0.2 - size[0] / 2, 0.2 + size[0] / 2), (BED_M, BED_M + size[1]), dark=True)
    status = judge(scan([dark]), origin=origin).status
    assert x / 2 < status.clear_m <= x + 0.7
    assert "no light" in status.reason


@pytest.mark.parametrize("height_m", [1.2, 1.7, 3.0])
def test_a_cloud_that_does_not_say_where_its_sensor_is_can_still_be_clear(height_m):
    points = scan(origin=(0.3, 0.5, height_m))
    for order in (1, -1):
        assert judge(points[np.argsort(order * points[:, 0])], origin=None).status.clear_m > 60


def test_clear_ends_with_the_located_track():
    assert judge(scan(), [track(80)]).status.clear_m == pytest.approx(80)
    assert 58 <= judge(scan(), [track(sigma=lambda x: np.where(x > 60, 1, 0.02))]).status.clear_m <= 60


@pytest.mark.parametrize("visibility_m", [25, 60, 90])
def test_fog_shortens_it(visibility_m):
    status = judge(scan(reach_m=visibility_m)).status
    assert status.state == "clear"
    assert visibility_m * 0.6 < status.clear_m <= visibility_m


def test_a_crest_shortens_it():
    over = track(z=lambda x: -(np.maximum(x - 70, 0) ** 2) / 1000)
    status = judge(scan(), [over]).status
    assert 70 < status.clear_m < 105
    assert "crest" in status.reason


def test_a_wall_inside_a_curve_shortens_it():
    angle = np.arange(0, 170, 1.6) / 400
    ego = Track.from_centre(
        np.column_stack([400 * np.sin(angle), 400 * (1 - np.cos(angle)), 0 * angle]), ego=True
    )
    corridor, rng = Corridor(ego), np.random.default_rng(0)
    bed = rng.uniform((0, -6, -0.21), (100, 6, -0.19), (150_000, 3))
    bed = bed[bed[:, 0] < rng.logistic(55, 5, len(bed))]
    outer, inner = (rng.uniform((40, y, 0), (170, y + 0.05, 3), (20_000, 3)) for y in (-3, 2.4))
    open_m, walled_m = (
        judge(
            with_points(np.zeros((0, 4)), corridor.position(np.vstack([bed, *walls]))), [ego]
        ).status.clear_m
        for walls in ([outer], [outer, inner])
    )
    assert walled_m < 90 < open_m  # The chord to the centre line at 88 m touches the wall.


@pytest.mark.parametrize(("step_deg", "most_m"), [(2, 25), (1, 45), (0.5, 75)])
def test_it_ends_where_an_obstacle_could_hide_between_the_beams(step_deg, most_m):
    status = judge(scan(rings_deg=np.arange(-24.9, 5, step_deg))).status
    assert status.state == "clear"
    assert most_m / 2 < status.clear_m <= most_m


def test_a_partly_covered_sensor():
    points = scan()
    elevation = np.degrees(np.arctan2(points[:, 2] - ORIGIN[2], points[:, 0]))
    bearing = np.degrees(np.arctan2(points[:, 1], points[:, 0]))
    assert judge(points[points[:, 1] < 0]).status.state == "unknown"
    assert judge(points[np.abs(bearing) > 2]).status.clear_m < 8
    assert judge(points[elevation < -4]).status.clear_m < 34


def test_a_blind_zone_is_allowed_only_as_far_as_configured():
    points = scan()
    points = points[points[:, 0] > 22]
    status = judge(points).status
    assert status.state == "unknown"
    assert "blind_zone_m" in status.reason
    status = judge(points, lidar__blind_zone_m=25.0).status
    assert status.state == "clear"
    assert 15 < status.blind_m <= 22


def test_a_wagon_that_fills_the_view_is_blocked_not_unknown():
    status = judge(scan([Block((5, 20), (-1.5, 1.5), (BED_M, 4))])).status
    assert (status.state, round(status.clear_m)) == ("blocked", 5)


def sweep(origin, stamp=0.0, **limits):
    mount = np.eye(4)
    mount[:3, 3] = origin
    return Sweep(stamp, mount, scan(origin=origin, **limits)[:, :3] - origin)


def test_losing_the_long_range_lidar_shortens_it_and_is_reported():
    line = pipeline()
    short, long = sweep((0, 0.8, 1.5), reach_m=30), sweep((0, 0, 3.0), seed=1)
    merger = SweepMerger(line.settings)
    assert line.process(merger.merge([short, long])).status.clear_m > 100
    alone = line.process(merger.merge([short], warnings=["/long is silent"]))
    assert 15 < alone.status.clear_m <= 30
    assert alone.warnings == ("/long is silent",)


@pytest.mark.parametrize("stamp", [-5.0, -0.6, 900.0])
def test_a_second_lidar_of_another_moment_shows_nothing_free_but_still_blocks(stamp):
    line, short = pipeline(), sweep((0, 0.8, 1.5), reach_m=30)
    merged = SweepMerger(line.settings).merge([short, sweep((0, 0, 3.0), stamp, seed=1)])
    assert 15 < line.process(merged).status.clear_m <= 30
    merged = SweepMerger(line.settings).merge([short, sweep((0, 0, 3.0), stamp, blocks=[cube(45)])])
    assert pipeline().process(merged).status.blocked_m == pytest.approx(45, abs=0.1)


def test_a_cloud_in_the_train_frame_shows_shadows_from_where_its_sensor_is():
    origin = (0.5, 3.6, 1.5)
    dark = Block((24, 24.3), (-0.25, 0.25), (BED_M, 1.6), dark=True)
    for blocks, least_m, most_m in ([], 35, 100), ([dark], 12, 24.3):
        merged = SweepMerger(pipeline().settings).merge(
            [Sweep(0.0, None, scan(HUTS + blocks, origin, RINGS_DEG))]
        )
        assert least_m < pipeline().process(merged).status.clear_m <= most_m


def test_nothing_is_said_of_dark_or_low_things_if_the_sensors_place_is_unknown():
    known, unknown = (judge(scan(), origin=origin).status for origin in (ORIGIN, None))
    assert known.dark_m >= 35 and known.low_m >= 25
    assert unknown.dark_m == unknown.low_m == 0


def test_random_cubes_are_never_passed():
    rng = np.random.default_rng(0)
    for seed in range(25):
        x, rings = rng.uniform(5, 130), [None, np.arange(-24.9, 5, rng.uniform(0.2, 2))][seed % 2]
        points = scan([cube(x, rng.uniform(-1, 1))], rings_deg=rings, seed=seed)
        assert judge(points).status.clear_m <= x + 0.7, seed
