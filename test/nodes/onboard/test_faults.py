"""Faults, on one real node over DDS. It must stay up, say what is wrong, and recover by itself."""

import array
import math
import signal
from collections import deque

import numpy as np
import psutil
import pytest
from ros_train import BEST_EFFORT, ERROR, LATCHED, OK, WARN, blocked, says, scene, started_train, warns

from rail_bev_ros.geometry.frames import pose_from_xyz_rpy
from rail_bev_ros.io.images import compress_pixels
from rail_bev_ros.io.ros import messages

sensor_msgs = pytest.importorskip("sensor_msgs.msg")
nav_msgs = pytest.importorskip("nav_msgs.msg")
Marker = pytest.importorskip("visualization_msgs.msg").Marker


@pytest.fixture(scope="module")
def shared(ros):
    with started_train({"device": "cpu"}) as train:
        train.watch("rails", "obstacles", "clear_distance")
        yield train


@pytest.fixture
def train(shared):
    yield shared
    shared.unplug()
    assert "Traceback" not in shared.process.log


@pytest.fixture
def filming(train):
    train.mount("camera", scene().camera.pose)
    train.drive(lambda result: result.camera_used and blocked(result), train.with_camera)
    return train


def lidar_only(words):
    return lambda result: blocked(result) and not result.camera_used and warns(words)(result)


def test_it_says_what_it_waits_for(train):
    topic = f"/{train.name}/input/points"
    train.publisher(sensor_msgs.PointCloud2, "/elsewhere/points")
    train.expect(says(f"no cloud yet on {topic}: nothing publishes it; that type is on /elsewhere/points"))
    train.diagnosed("lidar", ERROR, "no cloud yet")
    train.diagnosed("clearance", ERROR, "unknown")
    assert f"no cloud yet on {topic}" in train.process.log
    train.publisher(sensor_msgs.PointCloud2, quality=BEST_EFFORT)
    train.expect(says("its publisher is best-effort"))


def test_silence_withdraws_the_claim_and_the_markers(train):
    train.drive(blocked)
    drawn = train.wait(lambda: [a for a in train.output("obstacles") if len(a.markers) > 1], "boxes")[-1]
    assert drawn.markers[0].action == Marker.DELETEALL
    assert all(marker.lifetime.sec == 20 for marker in drawn.markers[1:])
    result = train.expect(says("no cloud on"))
    assert not result.tracks and not result.obstacles
    train.heard.clear()
    train.wait(
        lambda: all(len(train.output(n)) > 1 for n in ("rails", "obstacles", "clear_distance")), "more"
    )
    for name in ("rails", "obstacles"):
        assert [marker.action for marker in train.output(name)[-1].markers] == [Marker.DELETEALL]
    assert math.isnan(train.output("clear_distance")[-1].range)
    train.drive(blocked)


def changed(message, **fields):
    for name, value in fields.items():
        setattr(message, name, value)
    return message


def without_z(train):
    cloud = train.cloud()
    cloud.fields[2].name = "height"
    return cloud


def blinded(train):
    return train.cloud(np.random.default_rng(round(train.stamp * 10)).uniform(0.1, 1, (3000, 4)))


@pytest.mark.parametrize(
    ("cloud", "words"),
    [
        (lambda train: train.cloud(np.zeros((0, 4))), "empty"),
        (lambda train: train.cloud(np.full((3000, 4), np.nan)), "no valid points"),
        (blinded, "blinded"),
        (lambda train: train.cloud(scene().points), "frozen"),
        (lambda train: changed(train.cloud(), data=array.array("B", bytes(100))), "100 bytes do not match"),
        (lambda train: changed(train.cloud(), fields=[]), "no fields"),
        (without_z, "height"),
        (lambda train: changed(train.cloud(), width=20_000, height=20_000), "over the limit of 10,000,000"),
        (lambda train: train.cloud(frame="nowhere"), "no static transform from 'nowhere'"),
    ],
    ids="empty nan blinded frozen truncated no_fields no_z oversized no_mount".split(),  # noqa: SIM905
)
def test_a_bad_cloud_is_unknown_and_the_next_one_works(train, cloud, words):
    train.drive(blocked)
    assert not train.drive(says(words), lambda: [cloud(train)]).obstacles
    train.drive(blocked)


def test_a_mount_may_come_late_and_needs_no_clock(train):
    mount = pose_from_xyz_rpy([*scene().origins[0], 0.02, 0.1, 1.2])

    def sent():
        return [train.cloud(frame="roof_lidar", mount=mount)]

    train.drive(says("lidar.pose"), sent)
    train.mount("roof", pose_from_xyz_rpy([*scene().origins[0], 0, 0, 0]))
    train.mount("roof_lidar", pose_from_xyz_rpy([0, 0, 0, 0.02, 0.1, 1.2]), parent="roof")
    train.drive(blocked, sent)


def answers_every_frame(train, sent, count=8):
    train.heard.clear()
    for _ in range(count):
        train.frame(sent)
        assert blocked(train.result_at(f"/{train.name}/output/result", train.stamp))


def test_clouds_of_changing_size_and_absurd_stamps(train):
    train.drive(blocked)
    sizes = np.random.default_rng(0)
    answers_every_frame(train, lambda: [train.cloud(scene().points[sizes.integers(1, 500) :])])
    for seconds in (-5, 0, 2**31 - 1):
        cloud = train.cloud()
        cloud.header.stamp.sec, cloud.header.stamp.nanosec = seconds, 0
        train.publish(cloud)
        assert blocked(train.result_at(f"/{train.name}/output/result", seconds))
        train.expect(says("no cloud on"))


def test_a_dead_camera(filming):
    filming.drive(lidar_only("no image on"))
    answers_every_frame(filming, None)
    filming.diagnosed("camera", WARN, "no image on", lambda: [filming.cloud()])
    filming.drive(lambda result: result.camera_used and not result.warnings, filming.with_camera)


@pytest.mark.parametrize("offset_s", [37.0, -500.0])
def test_a_camera_on_another_clock(filming, offset_s):
    def sent():
        return [filming.camera_info(), filming.image(offset_s=offset_s), filming.cloud()]

    filming.drive(lidar_only("another clock"), sent)
    answers_every_frame(filming, sent)
    values = filming.diagnosed("camera", WARN, "another clock", sent)
    assert float(values["clock_offset_s"]) == pytest.approx(offset_s, abs=5)
    filming.drive(lambda result: result.camera_used, filming.with_camera)


def test_a_late_camera(filming):
    delayed = deque()

    def sent():
        delayed.append(filming.image())
        return [filming.cloud(), *([delayed.popleft()] if len(delayed) > 6 else [])]

    filming.drive(lidar_only("images are late"), sent)
    answers_every_frame(filming, sent)
    filming.drive(lambda result: result.camera_used, filming.with_camera)


@pytest.mark.parametrize(
    ("image", "info", "words"),
    [
        ({"encoding": "mono8", "step": 246, "data": bytes(246 * 160)}, {}, "black"),
        ({"encoding": "32FC9"}, {}, "32FC9"),
        ({"width": 30_000, "height": 30_000}, {}, "over the limit"),
        ({}, {"k": np.zeros(9)}, "not calibrated"),
        ({}, {"distortion_model": "kaleidoscope", "d": [0.1] * 5}, "kaleidoscope"),
        ({}, {"height": 999}, "calibrated at"),
    ],
    ids=["black", "encoding", "oversized", "uncalibrated", "lens", "size"],
)
def test_a_bad_image_or_calibration_leaves_the_camera_out(filming, image, info, words):
    def sent():
        return [changed(filming.camera_info(), **info), changed(filming.image(), **image), filming.cloud()]

    filming.drive(lidar_only(words), sent)
    filming.drive(lambda result: result.camera_used, filming.with_camera)


def test_a_camera_that_faces_backwards(filming):
    filming.mount("camera", pose_from_xyz_rpy([0, 0, 0, 0, 0, np.pi]) @ scene().camera.pose)
    filming.drive(lidar_only("does not face the line"), filming.with_camera)


def test_compressed_images_and_a_calibration_published_once(train):
    train.mount("camera", scene().camera.pose)
    train.publisher(sensor_msgs.CameraInfo, quality=LATCHED).publish(train.camera_info())
    jpeg = sensor_msgs.CompressedImage(format="jpeg", data=compress_pixels(scene().image).tobytes())

    def sent():
        return [messages.encode_header(jpeg, train.stamp + 0.02, "camera"), train.cloud()]

    train.drive(lambda result: result.camera_used and blocked(result), sent)


def test_it_follows_a_driver_from_reliable_to_best_effort_and_back(train):
    for quality, words in ((10, "reliable"), (BEST_EFFORT, "best-effort"), (10, "reliable")):
        topic = train.publisher(sensor_msgs.PointCloud2, quality=quality).topic_name
        train.drive(blocked)
        subscriptions = train.node.get_subscriptions_info_by_topic
        wanted = [words.upper().replace("-", "_")]
        train.wait(lambda: [s.qos_profile.reliability.name for s in subscriptions(topic)] == wanted, words)  # noqa: B023
        train.unplug()


def test_no_large_cloud_is_lost_while_the_shared_memory_is_used_over_again(train):
    train.drive(blocked)
    cloud = train.cloud(np.full((200_000, 4), np.nan))
    for _ in range(100):
        train.stamp = round(train.stamp + 0.1, 3)
        train.heard.clear()
        train.publish(messages.encode_header(cloud, train.stamp, "base_link"))
        assert says("empty")(train.result_at(f"/{train.name}/output/result", train.stamp))


def test_clouds_that_the_transport_loses_are_counted(train):
    publisher = train.publisher(sensor_msgs.PointCloud2, quality=BEST_EFFORT)
    train.drive(blocked)
    # While the node stands still, its shared-memory queue overflows.
    train.process.popen.send_signal(signal.SIGSTOP)
    try:
        cloud = train.cloud(scene().points[:100])
        for _ in range(8000):
            publisher.publish(cloud)
    finally:
        train.process.popen.send_signal(signal.SIGCONT)
    train.diagnosed("lidar", None, "")  # A cloud sent before the node runs again could be lost too.
    values = train.diagnosed("lidar", WARN, "messages lost", lambda: [train.cloud()])
    assert 1000 < int(values["lost"]) <= 8000


def test_in_a_flood_the_newest_frame_wins_and_memory_stays_flat(train):
    def unanswered():
        lost = train.diagnosed("lidar", None, "", lambda: [train.cloud()])["lost"]
        return int(lost) + int(train.diagnosis("timing")[2]["dropped"])

    train.diagnosed("timing", None, "a frame takes", lambda: [train.cloud()])
    train.poll(train.frame, 1.5)
    memory = psutil.Process(train.process.popen.pid).memory_info
    clouds, resident, answered, before = [train.cloud() for _ in range(5)], [], 0, unanswered()
    for _ in range(2):
        train.heard.clear()
        for index in range(300):
            train.stamp = round(train.stamp + 0.1, 3)
            train.publish(messages.encode_header(clouds[index % 5], train.stamp, "base_link"))
        assert blocked(train.result_at(f"/{train.name}/output/result", train.stamp))
        stamps = [result.stamp for result in train.results() if result.tracks]
        assert stamps == sorted(stamps) and len(stamps) <= 300 / 5
        answered += len(stamps)
        resident.append(memory().rss)
    assert resident[1] - resident[0] < 0.25 * 300 * len(clouds[0].data)
    train.diagnosed("timing", WARN, "dropped", lambda: [train.cloud()])
    assert unanswered() - before == pytest.approx(600 - answered, abs=30)


def test_when_time_jumps_back_the_tracker_and_the_pairing_start_again(filming):
    def person(result):
        return next(obstacle for obstacle in result.obstacles if obstacle.zone == "in_gauge")

    for _ in range(12):  # Images that find no cloud fill the synchroniser's queue.
        filming.frame(lambda: [filming.image(offset_s=50), filming.cloud()])
    filming.stamp -= 500
    jumped = filming.stamp

    def sent():
        nearer = scene().points - [10 + filming.stamp % 1 / 1000, 0, 0, 0]
        return [filming.camera_info(), filming.image(), filming.cloud(nearer[nearer[:, 0] > 0])]

    after = filming.drive(lambda result: result.stamp < jumped + 100 and result.camera_used, sent)
    assert after.status.state == "blocked" and abs(person(after).velocity[0]) < 1


def test_odometry_gives_a_stopping_distance_while_it_lasts(train):
    def sent(speed):
        odometry = messages.encode_header(nav_msgs.Odometry(child_frame_id="base_link"), train.stamp, "odom")
        odometry.twist.twist.linear.x = speed
        return [odometry, train.cloud()]

    moving = train.drive(lambda result: result.status.stopping_m, lambda: sent(10.0))
    assert moving.status.stopping_m == pytest.approx(10 * 2 + 10**2 / 2)
    train.diagnosed("clearance", WARN, "needs 70 m to stop", lambda: sent(10.0))
    train.diagnosed("odometry", OK, "receiving", lambda: sent(10.0))
    assert train.drive(warns("not finite"), lambda: sent(math.nan)).status.stopping_m is None
    silent = train.drive(warns("no odometry on"))
    assert blocked(silent) and silent.status.stopping_m is None


def test_the_tests_open_no_network_socket(train):
    assert not psutil.Process(train.process.popen.pid).net_connections("inet")
