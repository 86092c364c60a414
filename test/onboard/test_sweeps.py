import numpy as np
import pytest
from straight_line import ORIGIN, RINGS_DEG, pipeline, scan

from rail_bev_ros.errors import InputError
from rail_bev_ros.geometry.frames import pose_from_xyz_rpy, transform
from rail_bev_ros.onboard.settings import load_settings
from rail_bev_ros.onboard.sweeps import Motion, Sweep, SweepMerger


def merger(**settings):
    return SweepMerger(load_settings(None, {k.replace("__", "."): v for k, v in settings.items()}))


@pytest.mark.parametrize("seed", range(5))
def test_each_lidar_is_placed_by_its_own_mount_whatever_its_layout(seed):
    rng = np.random.default_rng(seed)
    mounts = [pose_from_xyz_rpy(rng.uniform(-3, 3, 6)) for _ in range(2)]
    packed = np.zeros(300, [("ring", "u1"), ("xyz", "f4", 3), ("intensity", ">u2")])
    packed["xyz"], packed["intensity"] = rng.normal(0, 30, (300, 3)), rng.integers(0, 4000, 300)
    plain = rng.normal(0, 30, (200, 3))
    frame = merger().merge(
        [Sweep(7.0, mounts[0], packed["xyz"], packed["intensity"]), Sweep(7.0, mounts[1], plain)]
    )
    expected = np.vstack([transform(mounts[0], packed["xyz"]), transform(mounts[1], plain)])
    np.testing.assert_allclose(frame.points[:, :3], expected, atol=1e-4)
    np.testing.assert_array_equal(frame.points[:, 3], [*packed["intensity"], *[0] * 200])
    np.testing.assert_array_equal(frame.origins[frame.sensor[[0, -1]]], [mount[:3, 3] for mount in mounts])


def test_invalid_points_and_the_trains_own_body_are_dropped():
    xyz = np.array(
        [[np.nan, 1, 1], [0, 0, 0], [np.inf, 0, 0], [1e300, 0, 0], [0.5, 0, -1], [5, 0, -1], [6, 0, 0]]
    )
    sweep = Sweep(0.0, pose_from_xyz_rpy((0, 0, 2, 0, 0, 0)), xyz, np.array([1, 1, 1, 1, 1, 900, np.nan]))
    frame = merger(train__body_boxes=(0, -0.3, 0.7, 0.8, 0.3, 1.3), lidar__intensity_max=255).merge([sweep])
    np.testing.assert_array_equal(frame.points, [[5, 0, 1, 255], [6, 0, 2, 0]])


@pytest.mark.parametrize("zero", [0.0, 1.7e9, 4321.0], ids=["offsets", "absolute", "sensor clock"])
def test_deskewing_puts_a_post_back_in_one_place(zero):
    times, speed, turn = np.linspace(1e-4, 0.1, 50), 22.2, 0.07
    path = [(speed * t, speed * turn * t * t / 2, 0, 0, 0, turn * t) for t in times]
    seen = np.array(
        [transform(np.linalg.inv(pose_from_xyz_rpy(pose)), np.array([40, 3, 1])) for pose in path]
    )
    sweep = Sweep(1.7e9, None, seen, times=times + zero)
    frame = merger().merge([sweep], Motion(speed, turn))
    np.testing.assert_allclose(frame.points[:, :3], [[40, 3, 1]] * 50, atol=0.01)
    assert frame.speed_mps == speed
    assert np.ptp(merger(lidar__deskew=False).merge([sweep], Motion(speed, turn)).points[:, 0]) > 2


def test_a_later_lidar_is_moved_to_the_first_ones_stamp_unless_it_is_on_another_clock():
    xyz = np.array([[10.0, 0, 0]])
    frame = merger().merge([Sweep(stamp, None, xyz) for stamp in (5.0, 5.05, 900.0)], Motion(20.0))
    assert frame.points[:, 0] == pytest.approx([10, 11, 10])


def test_lidars_are_aligned_with_each_other_even_without_deskewing():
    sweeps = [Sweep(stamp, None, np.array([[10.0, 0, 0]]), times=np.array([0.09])) for stamp in (5.0, 5.05)]
    assert merger(lidar__deskew=False).merge(sweeps, Motion(20.0)).points[:, 0] == pytest.approx([10, 11])


@pytest.mark.parametrize("wild", [np.nan, np.inf, -1e9, 4e9, 0.0])
@pytest.mark.parametrize("zero", [0.0, 1.7e9], ids=["offsets", "absolute"])
def test_a_few_wild_point_times_do_not_lose_deskewing(zero, wild):
    delays = np.linspace(0, 0.1, 2000)
    xyz, times = np.column_stack([40 - 20 * delays, np.ones((2000, 2))]), delays + zero
    times[[3, 700, 1999]] = wild
    frame = merger().merge([Sweep(1.7e9, None, xyz, times=times)], Motion(20.0))
    assert np.count_nonzero(abs(frame.points[:, 0] - 40) > 0.01) <= 3
    assert abs(frame.points[:, 0] - 40).max() < 2.5


@pytest.mark.parametrize("jitter_m", [0, 0.005])
def test_lost_rays_that_a_driver_puts_at_the_sensor_are_dropped(jitter_m):
    points = scan(rings_deg=RINGS_DEG)[:, :3]
    lost = np.random.default_rng(0).normal(ORIGIN, jitter_m, (5000, 3))
    mixed = np.insert(points, np.linspace(0, len(points), len(lost), dtype=int), lost, axis=0)
    frame = merger().merge([Sweep(0.0, pose_from_xyz_rpy((*ORIGIN, 0, 0, 0)), mixed - ORIGIN)])
    assert len(frame.points) == len(points)
    status = pipeline().process(merger().merge([Sweep(0.0, None, mixed)])).status
    assert (status.state, status.clear_m > 50) == ("clear", True)


def test_point_times_in_an_unknown_unit_are_reported_and_not_used():
    frame = merger().merge([Sweep(0.0, None, np.ones((9, 3)), times=np.arange(9.0))], Motion(20.0))
    assert (frame.points[:, 0] == 1).all()
    assert "not de-skewed" in frame.warnings[0]


def test_one_frozen_lidar_is_left_out():
    rng, both = np.random.default_rng(0), merger()
    stuck = rng.normal(size=(30, 3))
    for k in range(4):
        frame = both.merge(
            [Sweep(k, None, rng.normal(size=(20, 3))), Sweep(k, None, stuck.copy(), name="/left")]
        )
    assert len(frame.points) == 20
    assert "/left is frozen" in frame.warnings[0]


def test_too_many_points_are_refused():
    with pytest.raises(InputError, match=r"lidar\.max_points"):
        merger(lidar__max_points=10).merge([Sweep(0.0, None, np.ones((11, 3)))])
