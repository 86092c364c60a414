"""What the onboard node publishes, its parameters, and several LiDARs: on real nodes over DDS."""

import json
import math
import subprocess
import sys

import numpy as np
import pytest
import torch
from ros_train import BEST_EFFORT, ERROR, OK, PERSON_M, blocked, says, scene, started_train, warns

from rail_bev_ros.bev.runtime import torchscript
from rail_bev_ros.geometry.frames import OPTICAL_IN_BODY, pose_from_xyz_rpy, xyz_rpy_from_pose
from rail_bev_ros.io.clouds import read_cloud
from rail_bev_ros.io.ros import messages
from rail_bev_ros.io.ros.bag_writing import write_bag
from rail_bev_ros.nodes.onboard.outputs import TOPICS, clear_distance, header_at
from rail_bev_ros.onboard.results import Perception, Status
from rail_bev_ros.resources import shipped

PointCloud2 = TOPICS["points"]
RAISES_AT = 7777
SIDE = [0.0, 0.0, 2.0, 0.0, 0.0, 0.5]


class Unreliable(torch.nn.Module):
    """The shipped network, but for one size of cloud."""

    def __init__(self):
        super().__init__()
        self.network = torchscript.load(shipped("models/rail_bev.pt"))
        self.raises_at = RAISES_AT

    def forward(
        self,
        points: torch.Tensor,
        image: torch.Tensor | None = None,
        projection: torch.Tensor | None = None,
        lens: torch.Tensor | None = None,
    ):
        if len(points) == self.raises_at:
            raise RuntimeError("out of memory")
        return self.network(points, image, projection, lens)


@pytest.fixture(scope="module")
def plain(ros):
    """A node with no parameters, whose best-effort driver was there first."""
    with started_train(before=lambda train: train.publisher(PointCloud2, quality=BEST_EFFORT)) as train:
        yield train


@pytest.fixture(scope="module")
def configured(ros, tmp_path_factory):
    """Two LiDARs, a camera calibrated by file and a faulty model; its driver was there first."""
    folder, camera = tmp_path_factory.mktemp("train"), scene().camera
    torchscript.save(Unreliable(), folder / "model.pt", {"rail_bev.json": '{"format_version": 2}'})
    lens = {
        "camera_matrix": camera.intrinsics.ravel().tolist(),
        "width": camera.width,
        "height": camera.height,
    }
    (folder / "camera.yaml").write_text(json.dumps(lens))
    (folder / "train.yaml").write_text(
        f"""
        /**:
          ros__parameters:
            model: {folder / "model.pt"}
            lidar: {{extra_topics: [/side/points], extra_poses: [0, 0, 2.0, 0, 0, 0.5]}}
            camera:
              calibration: {folder / "camera.yaml"}
              pose: {xyz_rpy_from_pose(camera.pose @ OPTICAL_IN_BODY.T)}
            train: {{reaction_s: 9}}
            node: {{train_frame: cab, overlay_width: 200}}
        """
    )
    parameters = {"config": str(folder / "train.yaml"), "train.reaction_s": 3, "device": ""}
    with started_train(parameters, before=lambda train: train.publisher(PointCloud2)) as train:
        yield train


def test_every_output_carries_the_frame(plain):
    others = [
        name for name in TOPICS if name not in ("result", "level", "permitted_speed")
    ]  # These have no header.
    subscriptions = plain.watch(*others)
    plain.connect([])
    plain.mount("camera", scene().camera.pose)
    result = plain.drive(lambda result: blocked(result) and result.camera_used, plain.with_camera)

    def of_this_frame(name):
        def header(message):
            return message.markers[0].header if hasattr(message, "markers") else message.header

        wanted = header_at(result.stamp, "base_link")
        return plain.wait(
            lambda: next((m for m in plain.output(name) if header(m) == wanted), None), name, 60
        )

    heard = {name: of_this_frame(name) for name in others}
    person = next(obstacle for obstacle in result.obstacles if obstacle.zone == "in_gauge")
    assert heard["clear_distance"].range == pytest.approx(result.status.clear_m, abs=0.01)
    found = {detection.id: detection for detection in heard["detections"].detections}
    assert list(found) == [str(obstacle.id) for obstacle in result.obstacles]
    assert found[str(person.id)].results[0].hypothesis.class_id == person.label
    assert found[str(person.id)].bbox.center.position.x == pytest.approx(PERSON_M, abs=1)
    assert found[str(person.id)].bbox.size.z == pytest.approx(person.size[2], abs=0.01)
    path = np.array([messages.decode_pose(pose.pose)[:3, 3] for pose in heard["ego_track"].poses])
    np.testing.assert_allclose(path, result.ego.centre, atol=0.002)
    rails = [marker for marker in heard["rails"].markers if marker.ns == "ego_rails"]
    assert [rail.points[-1].y for rail in rails] == pytest.approx(
        [result.ego.left[-1, 1], result.ego.right[-1, 1]], abs=0.002
    )
    gauge = next(marker for marker in heard["rails"].markers if marker.ns == "gauge")
    assert max(point.x for point in gauge.points) == pytest.approx(result.status.clear_m, abs=0.3)
    assert max(point.z for point in gauge.points) == pytest.approx(4.68, abs=0.2)
    box, label = heard["obstacles"].markers[1:3]
    assert box.color.r > 2 * box.color.g and label.text.startswith(person.label)
    assert heard["status"].markers[1].text.startswith("BLOCKED")
    assert heard["points"].width == len(scene().points)
    drawn = messages.decode_image(heard["overlay"])
    assert drawn.shape == scene().image.shape and 0 < (drawn != scene().image).any(2).mean() < 0.6
    values = plain.diagnosed("timing", None, "a frame takes", plain.with_camera)
    assert {"processed", "dropped", "rate_hz", "latency_ms", "decode_ms", "network_ms"} <= set(values)
    for subscription in subscriptions:
        plain.node.destroy_subscription(subscription)


@pytest.mark.parametrize(
    ("status", "expected"),
    [
        (Status("blocked", 40.0, "", seen_m=90.0, blind_m=5.0), (5, 90, 40)),
        (Status("blocked", 2.0, "", seen_m=90.0, blind_m=5.0), (2, 90, 2)),
        (Status("clear", 60.0, "", seen_m=90.0, blind_m=5.0), (5, 60, math.inf)),
        (Status("unknown", 0.0, ""), (0, 0, math.nan)),
    ],
)
def test_the_range_follows_rep_117_and_claims_nothing_past_clear_m(status, expected):
    message = clear_distance(status, header_at(0, "base_link"))
    np.testing.assert_equal((message.min_range, message.max_range, message.range), expected)


def rail_bev(*arguments):
    return [sys.executable, "-m", "rail_bev_ros", *map(str, arguments)]


def test_the_real_frame_gives_the_same_result_as_detect(plain, real_data, tmp_path):
    path = next((real_data / "osdar23").glob("*/lidar/*.pcd"))
    subprocess.run(rail_bev("detect", path, "--out", tmp_path, "--no-render"), check=True)
    expected = Perception.from_json((tmp_path / "frames.jsonl").read_text())
    cloud = read_cloud(path)
    points = np.column_stack([cloud.xyz, cloud.intensity])
    plain.unplug()
    plain.connect([plain.publisher(PointCloud2)])
    plain.stamp += 1000  # Long enough for the tracker to forget.
    plain.publish(plain.cloud(points))
    result = plain.result_at(f"/{plain.name}/output/result", plain.stamp)
    assert expected.ego is not None and expected.obstacles
    assert result.status._replace(reason="") == expected.status._replace(reason="")
    assert [o._replace(id=0) for o in result.obstacles] == [o._replace(id=0) for o in expected.obstacles]
    for ours, theirs in zip(result.tracks, expected.tracks, strict=True):
        np.testing.assert_array_equal([ours.left, ours.right], [theirs.left, theirs.right])


def test_replay_publishes_a_bag_with_its_mounts_and_loops(plain, tmp_path):
    mount = pose_from_xyz_rpy([*scene().origins[0], 0, 0, 1])
    with write_bag(tmp_path / "bag") as bag:
        for stamp in (5.0, 5.5, 6.0):
            fields = messages.decode_cloud(plain.cloud(mount=mount)).fields
            bag.cloud(f"/{plain.name}/input/points", stamp, "bag_lidar", fields)
        bag.transforms(6.1, {"bag_lidar": mount})
    plain.unplug()
    plain.heard.clear()
    with subprocess.Popen(
        rail_bev("replay", tmp_path / "bag", "--wait", "--loop"), stderr=subprocess.PIPE
    ) as player:

        def looped():
            return (np.diff([result.stamp for result in plain.results() if blocked(result)]) < 0).any()

        try:
            plain.wait(looped, "second round")
        finally:
            player.send_signal(2)
        assert b"Traceback" not in player.communicate()[1] and player.returncode == 0
    assert {result.stamp for result in plain.results() if blocked(result)} <= {5.0, 5.5, 6.0}


def test_the_parameters_in_force_can_be_read(configured):
    from rclpy.parameter import parameter_value_to_python
    from rclpy.parameter_client import AsyncParameterClient

    client = AsyncParameterClient(configured.node, f"/{configured.name}")
    configured.wait(client.services_are_ready, "parameter services")
    answer = client.get_parameters(["train.reaction_s", "lidar.extra_poses", "node.overlay_width", "device"])
    configured.wait(answer.done, "parameters")
    assert [parameter_value_to_python(value) for value in answer.result().values] == [3.0, SIDE, 200, "auto"]


def two_lidars(train, front=True, side=True):
    """Only the side LiDAR sees the person."""
    points = scene().points + np.float32([train.stamp % 1 / 1000, 0, 0, 0])
    person = (np.hypot(points[:, 0] - PERSON_M, points[:, 1]) < 1) & (points[:, 2] > 0)
    if side:
        seen = points[person | (np.arange(len(points)) % 2 == 0)]
        cloud = train.cloud(seen, "side", pose_from_xyz_rpy(SIDE))
        train.publisher(PointCloud2, "/side/points").publish(cloud)
    return [train.cloud(points[~person], "cab")] if front else []


def test_lidars_are_merged_and_losing_either_is_reported(configured):
    def whole(result):
        return blocked(result) and not result.warnings

    configured.drive(whole, lambda: two_lidars(configured))
    configured.diagnosed("lidar 2", OK, "receiving /side/points", lambda: two_lidars(configured))
    configured.drive(warns("no cloud on /side/points"), lambda: two_lidars(configured, side=False))
    configured.diagnosed("lidar 2", ERROR, "no cloud on", lambda: two_lidars(configured, side=False))
    lost_front = warns(f"no cloud on /{configured.name}/input/points")
    result = configured.drive(lost_front, lambda: two_lidars(configured, front=False))
    assert result.status.state == "blocked"
    configured.drive(whole, lambda: two_lidars(configured))


def test_a_calibration_file_serves_for_camera_info(configured):
    configured.drive(lambda result: result.camera_used, lambda: [configured.image(), *two_lidars(configured)])
    configured.unplug()


def test_a_frame_whose_inference_raises_is_unknown_and_the_next_one_works(configured):
    def sent():
        chosen = np.random.default_rng(round(configured.stamp * 10)).permutation(scene().points)
        return [configured.cloud(chosen[:RAISES_AT], "cab")]

    configured.drive(says("out of memory"), sent)
    configured.drive(blocked, lambda: two_lidars(configured))
