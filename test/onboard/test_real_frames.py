"""The clear distance on real scans, with the shipped weights."""

from functools import partial

import numpy as np
import pytest

from rail_bev_ros.geometry.corridor import Corridor
from rail_bev_ros.geometry.frames import pose_from_xyz_rpy
from rail_bev_ros.io.clouds import read_cloud
from rail_bev_ros.onboard.pipeline import Pipeline
from rail_bev_ros.onboard.settings import load_settings
from rail_bev_ros.onboard.sweeps import Sweep, SweepMerger

OSDAR23 = "osdar23/1_calibration_1.1/lidar/012_1631441453.299504000.pcd"


@pytest.fixture(scope="module")
def judge(real_data):
    pipeline = Pipeline(load_settings(None, {"device": "cpu"}))

    def judge(name, pose=None, edit=lambda points: points):
        cloud = read_cloud(real_data / name)
        points = edit(np.column_stack([cloud.xyz, cloud.intensity]))
        sweep = Sweep(0.0, pose and pose_from_xyz_rpy(pose), points[:, :3], points[:, 3])
        pipeline.reset()
        return pipeline.process(SweepMerger(pipeline.settings).merge([sweep]))

    return judge


@pytest.fixture(scope="module")
def shapes(real_data):
    """A 0.7 m box and a person from KITTI, with their near faces at x = 0 and their feet at z = 0."""
    u, v = (axis.ravel() for axis in np.meshgrid(np.linspace(0, 0.7, 6), np.linspace(-0.35, 0.35, 6)))
    box = np.vstack([np.column_stack([0 * u, v, u]), np.column_stack([u, v, 0 * u + 0.7])])
    road = read_cloud(real_data / "kitti/velodyne/000000.bin").xyz
    person = road[(np.abs(road - (8.74, -1.86, -0.55)) < (0.4, 0.6, 0.95)).all(axis=1)]
    assert len(person) > 200
    return {"box": box, "person": person - (person[:, 0].min(), -1.86, person[:, 2].min())}


def test_weeds_and_a_switch_lever_do_not_block(judge):
    status = judge(OSDAR23).status
    assert status.clear_m >= 50
    assert status.blocked_m is None or status.blocked_m >= 60


def shaken(points, seed):
    """As if scanned again: other noise, other lost returns, and the train standing a little differently."""
    rng = np.random.default_rng(seed)
    moved = np.pad(rng.normal(rng.normal(0, 0.03, 3), 0.01, (len(points), 3)), ((0, 0), (0, 1)))
    return (points + moved)[rng.random(len(points)) < 0.97]


@pytest.fixture(scope="module")
def rescans(judge):
    return [judge(OSDAR23, edit=partial(shaken, seed=seed)).status for seed in range(6)]


def test_the_switch_lever_at_13_m_never_blocks_and_seldom_ends_clear(rescans):
    assert all(status.blocked_m is None or status.blocked_m >= 60 for status in rescans)
    assert sum(status.clear_m < 25 for status in rescans) <= 1


@pytest.mark.xfail(strict=True, reason="In 1 of 6 it raises a doubt: it stands on the edge of the promise.")
def test_the_switch_lever_never_ends_clear(rescans):
    assert min(status.clear_m for status in rescans) > 25


@pytest.mark.parametrize("along_m", [20, 45])
@pytest.mark.parametrize("shape", ["box", "person"])
def test_what_is_pasted_on_the_track_blocks_at_its_distance(judge, shapes, shape, along_m):
    pasted = np.pad(shapes[shape] + (along_m, 0, -0.2), ((0, 0), (0, 1)), constant_values=20)
    status = judge(OSDAR23, edit=lambda points: np.vstack([points, pasted])).status
    assert status.state == "blocked"
    assert status.clear_m == pytest.approx(along_m, abs=1)


@pytest.mark.parametrize("along_m", range(15, 60, 4))
def test_a_box_anywhere_on_the_switch_is_found(judge, shapes, along_m):
    pasted = np.pad(shapes["box"] + (along_m, 0, -0.2), ((0, 0), (0, 1)), constant_values=20)
    status = judge(OSDAR23, edit=lambda points: np.vstack([points, pasted])).status
    assert status.blocked_m == pytest.approx(along_m, abs=1)
    assert status.clear_m == pytest.approx(along_m, abs=1)


def test_a_shadow_with_no_returns_is_not_clear(judge):
    def behind_a_dark_person(points):
        x, y, z = points[:, :3].T
        share = 25 / np.maximum(x, 1)
        return points[~((x > 25) & (np.abs(y * share) < 0.3) & (2.1 + (z - 2.1) * share < 1.6))]

    assert judge(OSDAR23, edit=behind_a_dark_person).status.clear_m <= 26


@pytest.mark.parametrize("name", ["000000", "000001", "004139"])
def test_a_road_is_unknown(judge, name):
    assert judge(f"kitti/velodyne/{name}.bin", (0, 0, 1.55, 0, 0, 0)).status.state == "unknown"


@pytest.mark.parametrize("scan", [48, 49, 50])
def test_a_loosely_mounted_sensor_beside_the_track_is_accepted(judge, scan):
    result = judge(f"tram_line/00000000{scan}.pcd", (0, 3.59, 1.5, 0, 0.013, 0.013))
    assert result.status.state == "clear"
    assert result.status.clear_m > 25
    assert Corridor(result.ego).along[-1] > 35


@pytest.mark.parametrize(
    "pose", [(0, 0, 1.5, 0, 0, 0), (0, 0, -1.5, 0, 0, 0), (0, 0, 0, 0, 0.1, 0), (0, 0, 0, 0, 0, 0.3)]
)
def test_a_wrong_mount_is_unknown(judge, pose):
    status = judge(OSDAR23, pose).status
    assert status.state == "unknown"
    assert "mount" in status.reason
