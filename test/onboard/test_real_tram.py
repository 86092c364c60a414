"""Three real scans beside a tram line, with the shipped weights: as a drive, and with objects put in."""

import numpy as np
import pytest

from rail_bev_ros.geometry.frames import pose_from_xyz_rpy, transform
from rail_bev_ros.io.clouds import read_cloud
from rail_bev_ros.onboard.pipeline import Pipeline
from rail_bev_ros.onboard.settings import load_settings
from rail_bev_ros.onboard.sweeps import Sweep, SweepMerger

MOUNT = pose_from_xyz_rpy((0, 3.59, 1.5, 0, 0.013, 0.013))
SPEED_MPS = 10.97
# The lower and the upper corner, from the rail top at the middle of the track.
OBJECTS = {
    "person": ((0, -0.25, -0.18), (0.3, 0.25, 1.6)),
    "lying along": ((0, -0.25, -0.18), (1.7, 0.25, 0.17)),
    "lying across": ((0, -0.85, 0), (0.5, 0.85, 0.3)),
    "cube": ((0, -0.25, -0.18), (0.5, 0.25, 0.32)),
    "trunk": ((0, -2.5, 0), (0.45, 2.5, 0.45)),
    "pole": ((0, 0.3, -0.18), (0.06, 0.36, 1.8)),
}


@pytest.fixture(scope="module")
def scans(real_data):
    clouds = map(read_cloud, sorted((real_data / "tram_line").glob("*.pcd")))
    return [np.column_stack([cloud.xyz, cloud.intensity]) for cloud in clouds]


@pytest.fixture(scope="module")
def run(real_data):
    pipeline = Pipeline(load_settings(None, {"device": "cpu"}))

    def run(*scans, mounted=True):
        pipeline.reset()
        merger, mount = SweepMerger(pipeline.settings), MOUNT if mounted else None
        return [
            pipeline.process(
                merger.merge([Sweep(k / 10, mount, xyz if mounted else transform(MOUNT, xyz), i)])
            )
            for k, (xyz, i) in enumerate((scan[:, :3], scan[:, 3]) for scan in scans)
        ]

    return run


@pytest.fixture(scope="module")
def drive(run, scans):
    return run(*scans)


@pytest.fixture(scope="module")
def put(scans, drive):
    def put(name, x, dark=False):
        """The first scan, with each ray that meets the object ending on it, or lost."""
        centre, scan = drive[0].ego.centre, scans[0].copy()
        corners = np.add(OBJECTS[name], [np.interp(x, centre[:, 0], axis) for axis in centre.T])
        with np.errstate(divide="ignore"):
            shares = (corners - MOUNT[:3, 3])[:, None] / (scan[:, :3] @ MOUNT[:3, :3].T)
        enters, leaves = shares.min(axis=0).max(axis=1), shares.max(axis=0).min(axis=1)
        hit = (enters > 0) & (enters < np.minimum(leaves, 1))
        scan[hit, :3] *= enters[hit, None]
        return scan[~hit] if dark else scan

    return put


def test_the_empty_drive_is_clear_and_steady_with_two_tracks(drive):
    assert [(r.status.state, r.status.level, len(r.tracks)) for r in drive] == [("clear", "none", 2)] * 3
    assert min(r.status.clear_m for r in drive) >= 62
    assert min(np.diff([r.status.clear_m for r in drive])) >= -3
    assert min(r.status.low_m for r in drive) >= 25


@pytest.mark.xfail(
    strict=True, reason="63.0 to 64.5 m: something at the profile's edge raises a doubt there."
)
def test_the_empty_drive_is_clear_for_65_m(drive):
    assert min(r.status.clear_m for r in drive) >= 65


def test_the_lidar_alone_gives_the_speed(drive):
    assert [r.status.speed_mps for r in drive[1:]] == pytest.approx([SPEED_MPS] * 2, rel=0.03)


def test_promised_objects_to_40_m_are_never_passed_and_nine_in_ten_block(run, put):
    found = {(name, x): run(put(name, x))[0].status for name in OBJECTS for x in (9, 17, 27, 37)}
    for (name, x), status in found.items():
        promised_m = status.low_m if name == "lying along" and x > 27 else status.clear_m
        assert promised_m <= x + 1, (name, x)
    blocked = [status.blocked_m == pytest.approx(x, abs=1.5) for (_, x), status in found.items()]
    print(f"{sum(blocked)} of {len(blocked)} block")
    assert np.mean(blocked) >= 0.9


@pytest.mark.parametrize("x", [44, 50, 55, 60])
def test_a_far_trunk_is_not_passed(run, put, x):
    assert run(put("trunk", x))[0].status.clear_m <= x + 1


@pytest.mark.parametrize("mounted", [True, False], ids=["sensor frame", "train frame"])
@pytest.mark.parametrize("x", [20, 29, 38])
def test_a_person_who_returns_no_light_is_not_passed(run, put, x, mounted):
    assert run(put("person", x, dark=True), mounted=mounted)[0].status.clear_m <= x + 1
