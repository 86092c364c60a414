from dataclasses import replace

import numpy as np
import pytest
from straight_line import Oracle, pipeline

from rail_bev_ros.geometry.frames import pose_from_xyz_rpy, transform
from rail_bev_ros.geometry.scenes import Frame
from rail_bev_ros.io.calibration import fit_camera, read_calibration
from rail_bev_ros.io.clouds import read_cloud
from rail_bev_ros.io.images import read_image
from rail_bev_ros.sim.capture import capture
from rail_bev_ros.sim.rigs import osdar23_rig
from rail_bev_ros.sim.scene import build_scene
from rail_bev_ros.sim.spec import SceneSpec


def turned(frame, yaw):
    pose = frame.camera.pose.copy()
    pose[:3, :3] = pose_from_xyz_rpy((0, 0, 0, 0, 0, yaw))[:3, :3] @ pose[:3, :3]
    return replace(frame, camera=replace(frame.camera, pose=pose))


def test_a_turned_camera_is_left_out_until_it_is_put_right():
    scene = build_scene(3, SceneSpec(electrified=True, platform=True, tunnel=False))
    frame = capture(scene, osdar23_rig(np.random.default_rng(0)), image=True).frame
    line = pipeline(Oracle([]), lidar__frozen_repeats=0)
    results = [line.process(turned(frame, yaw)) for yaw in [0] * 10 + [np.radians(4)] * 10 + [0] * 15]
    assert [results[k].camera_used for k in (9, 19, 34)] == [True, False, True]
    assert "4 degrees off" in results[19].warnings[0]


@pytest.mark.parametrize("name", ["000000", "000001"])
def test_a_real_image_with_its_right_calibration_is_kept(real_data, name):
    mount, image = (
        pose_from_xyz_rpy((0, 0, 1.55, 0, 0, 0)),
        read_image(real_data / f"kitti/image_2/{name}.png"),
    )
    camera = fit_camera(read_calibration(real_data / f"kitti/calib/{name}.txt", mount), image)
    xyz = transform(mount, read_cloud(real_data / f"kitti/velodyne/{name}.bin").xyz)
    frame = Frame(0.0, np.pad(xyz, ((0, 0), (0, 1))), image, camera)
    line = pipeline(Oracle([]), lidar__frozen_repeats=0)
    assert all(line.process(frame).camera_used for _ in range(5))
