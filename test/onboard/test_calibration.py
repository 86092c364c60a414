import math
from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial.transform import Rotation
from typer.testing import CliRunner

from rail_bev_ros.cli.main import app
from rail_bev_ros.errors import InputError
from rail_bev_ros.geometry.frames import pose_from_xyz_rpy, transform
from rail_bev_ros.io.clouds import read_cloud
from rail_bev_ros.onboard.calibration import calibrate
from rail_bev_ros.onboard.settings import load_settings
from rail_bev_ros.sim.capture import capture
from rail_bev_ros.sim.rigs import osdar23_rig
from rail_bev_ros.sim.scene import build_scene
from rail_bev_ros.sim.spec import SceneSpec

PLAIN = SceneSpec(math.inf, switch=False, crossing=False, empty_gauge=True, speed_mps=10, run_m=5, ahead_m=60)
SPINNING, SOLID_STATE = 0, 2


def scans(kind, pose, spec=PLAIN, seed=1):
    rig = osdar23_rig(np.random.default_rng(0))
    rig = replace(rig, lidars=[replace(rig.lidars[kind], pose=pose, misalignment=np.zeros(6))])
    scene = build_scene(seed, spec)
    return [transform(np.linalg.inv(pose), capture(scene, rig, t).frame.points[:, :3]) for t in (0, 0.37)]


def assert_close(found, true):
    assert np.abs(found[1:3, 3] - true[1:3, 3]).max() < 0.03
    assert np.degrees(np.abs(Rotation.from_matrix(found[:3, :3] @ true[:3, :3].T).as_rotvec())).max() < 0.2


@pytest.mark.parametrize(
    ("kind", "mount", "guess"),
    [
        (SPINNING, (0, 0.9, 3.2, 0.04, 0.2, -0.5), None),
        (SPINNING, (0, -0.4, 1.6, math.pi, 0.15, 0.1), None),
        (SPINNING, (1.5, 0.3, 2.0, 0, 0.02, 3.0), (1.5, 0, 1.5, 0, 0, 2.7)),
        (SOLID_STATE, (0, 0.3, 2.0, -0.02, 0.06, 0.02), None),
    ],
    ids=["roof, tilted and turned", "upside down", "backwards with a guess", "narrow"],
)
def test_a_mount_is_found_to_3_cm_and_a_fifth_of_a_degree(kind, mount, guess):
    true = pose_from_xyz_rpy(mount)
    found = calibrate(scans(kind, true), guess and pose_from_xyz_rpy(guess)).pose
    assert_close(found, true)
    assert found[0, 3] == mount[0]


@pytest.mark.parametrize("spec", [replace(PLAIN, radius_m=400), replace(PLAIN, street=True, tracks=0)])
def test_a_curve_or_a_street_is_refused(spec):
    with pytest.raises(InputError, match="straight"):
        calibrate(scans(SPINNING, pose_from_xyz_rpy((0, 0, 2, 0, 0, 0)), spec)[:1])


def test_the_command_writes_a_parameter_file(tmp_path):
    true = pose_from_xyz_rpy((0, -0.5, 2.4, 0.01, 0.05, 0.1))
    (tmp_path / "scans").mkdir()
    for index, xyz in enumerate(scans(SPINNING, true, seed=2)):
        np.save(tmp_path / "scans" / f"{index}.npy", xyz)
    result = CliRunner().invoke(
        app, ["calibrate", str(tmp_path / "scans"), "--out", str(tmp_path / "mount.yaml")]
    )
    assert result.exit_code == 0, result.output
    assert_close(load_settings(tmp_path / "mount.yaml").lidar.mount(), true)


def test_real_scans_beside_a_tram_line_and_of_a_road(real_data):
    found = calibrate([read_cloud(real_data / "tram_line/0000000048.pcd").xyz]).pose
    assert found[1:3, 3] == pytest.approx([3.59, 1.5], abs=0.05)
    with pytest.raises(InputError, match="no straight pair"):
        calibrate([read_cloud(real_data / "kitti/velodyne/000001.bin").xyz])
