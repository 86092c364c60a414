"""Whatever odometry sends, the rates are the train's own or there are none."""

from dataclasses import replace

import numpy as np
import pytest

from rail_bev_ros.errors import InputError
from rail_bev_ros.geometry.frames import pose_from_xyz_rpy
from rail_bev_ros.io.clouds import Cloud
from rail_bev_ros.io.formats.columns import name_columns
from rail_bev_ros.io.ros import bags, messages
from rail_bev_ros.io.ros.bag_writing import blank_message, write_bag
from rail_bev_ros.io.ros.messages import Odometry
from rail_bev_ros.io.ros.mounting import Mounting
from rail_bev_ros.io.ros.odometry import train_rates
from rail_bev_ros.nodes.onboard.frame_assembly import Bundle
from rail_bev_ros.nodes.onboard.sensors import Sensors
from rail_bev_ros.nodes.onboard.settings import NodeSettings
from rail_bev_ros.nodes.onboard.streams import Arrival, Stream
from rail_bev_ros.onboard.settings import OnboardSettings
from rail_bev_ros.sources.bags.recording import BagRecording
from rail_bev_ros.sources.readings import SourceOptions

HERE, ZERO = np.eye(4), np.zeros(3)
BACKWARDS = pose_from_xyz_rpy([-3, 1, 2, 0, 0, np.pi])
POINTS = Cloud(name_columns(np.ones((5, 4), np.float32))).fields


def drive(speed=11.0, yaw_rate=0.0, heading_deg=0.0, mount=HERE, hz=20, seconds=1.0):
    """Faultless odometry of a child frame at `mount`."""
    sent, angular = [], np.array([0, 0, yaw_rate])
    linear = mount[:3, :3].T @ ((speed, 0, 0) + np.cross(angular, mount[:3, 3]))
    for time in np.arange(round(seconds * hz) + 1) / hz:
        start, turn = np.radians(heading_deg), yaw_rate * time
        place = speed * time * np.sinc(turn / 2 / np.pi) * np.exp(1j * (start + turn / 2))
        pose = pose_from_xyz_rpy([500 + place.real, place.imag, 0, 0, 0, start + turn]) @ mount
        sent.append(Odometry(100 + time, pose, linear, mount[:3, :3].T @ angular))
    return sent


def answers(sent, mount=HERE):
    """The rates after each message, or None."""

    def rates(history):
        try:
            return train_rates(history, mount)
        except InputError:
            return None

    return [rates(sent[: index + 1]) for index in range(len(sent))]


def true_or_none(found, speed, yaw_rate=0.0):
    return all(rates is None or rates == pytest.approx((speed, yaw_rate), 0.01, 0.001) for rates in found)


def in_world(sent):
    return [replace(each, linear=each.pose[:3, :3] @ each.linear) for each in sent]


def without_twist(sent):
    return [replace(each, linear=ZERO, angular=ZERO) for each in sent]


@pytest.mark.parametrize("fault", [list, in_world, without_twist])
@pytest.mark.parametrize(("speed", "yaw_rate"), [(11, 0), (-11, 0), (5, 0.15), (-40, 0.03)])
@pytest.mark.parametrize("mount", [HERE, BACKWARDS], ids=["base", "backwards"])
def test_the_signed_speed_at_any_heading(fault, speed, yaw_rate, mount):
    for heading in (0, 3, 10, 45, 90, 135, 177, 180, 225, 270):
        found = answers(fault(drive(speed, yaw_rate, heading, mount, hz=10, seconds=0.5)), mount)
        assert true_or_none(found, speed, yaw_rate) and all(found[2:]), (heading, found)


@pytest.mark.parametrize("hz", [1, 5, 100])
def test_at_any_rate(hz):
    assert train_rates(in_world(drive(heading_deg=70, hz=hz, seconds=3)), HERE) == pytest.approx((11, 0))


@pytest.mark.parametrize("scale", [3.6, 0.5, -1])
def test_the_poses_overrule_a_twist_in_another_unit_or_sign(scale):
    sent = [
        replace(each, linear=scale * each.linear, angular=scale * each.angular) for each in drive(11, 0.1)
    ]
    found = answers(sent)
    assert true_or_none(found[2:], 11, 0.1) and all(found[4:])


@pytest.mark.parametrize("fault", [list, in_world, without_twist])
@pytest.mark.parametrize(
    "jump", [[0.3, 0, 0, 0, 0, 0], [-2, 0, 0, 0, 0, 0], [900, -40, 3, 0, 0, 0], [0, 0, 0, 0, 0, 0.5]]
)
@pytest.mark.parametrize("lasts", [1, 99])
def test_a_jump_in_the_poses_gives_no_wild_speed(fault, jump, lasts):
    for at in (1, 2, 6):
        sent = fault(drive(heading_deg=40, hz=10, seconds=1.2))
        shift = sent[at].pose @ pose_from_xyz_rpy(jump) @ np.linalg.inv(sent[at].pose)
        sent[at : at + lasts] = [replace(each, pose=shift @ each.pose) for each in sent[at : at + lasts]]
        found = answers(sent)
        assert true_or_none(found, 11) and found[-1], (at, found)


@pytest.mark.parametrize("pose", [None, HERE, BACKWARDS], ids=["none", "identity", "constant"])
@pytest.mark.parametrize("speed", [11, -3, 0])
def test_a_twist_alone_serves(pose, speed):
    found = answers([replace(each, pose=pose) for each in drive(speed)])
    assert true_or_none(found, speed) and all(found[2:])


@pytest.mark.parametrize("every", [2, 5, 7, 10, 15, 35, 100])
def test_poses_that_are_updated_less_often_do_not_overrule_the_twist(every):
    sent = drive(hz=100, seconds=1.2)
    found = answers([replace(each, pose=sent[i - i % every].pose) for i, each in enumerate(sent)])
    assert true_or_none(found, 11) and all(found)


@pytest.mark.parametrize("noise_m", [0.01, 0.3])
def test_noisy_poses_leave_a_good_twist_alone(noise_m):
    noise = np.random.default_rng(0).normal
    sent = drive(hz=50, seconds=4)
    found = answers(
        [replace(e, pose=e.pose @ pose_from_xyz_rpy([*noise(0, noise_m, 3), 0, 0, 0])) for e in sent]
    )
    assert all(rates[0] == 11 for rates in found if rates) and sum(map(bool, found[20:])) > 0.9 * len(
        found[20:]
    )


def test_a_braking_train_keeps_its_twist():
    sent = [
        Odometry(t, pose_from_xyz_rpy([20 * t - 1.4 * t**2, 0, 0, 0, 0, 0]), np.r_[20 - 2.8 * t, 0, 0], ZERO)
        for t in np.arange(0, 7, 0.2)
    ]
    assert [rates[0] for rates in answers(sent)] == [each.linear[0] for each in sent]


def test_poses_from_before_time_jumped_back_are_forgotten():
    found = answers(without_twist(drive(20) + drive(5)))[21:]
    assert true_or_none(found, 5) and found[-1]


@pytest.mark.parametrize(
    ("linear", "words"), [((8, 8, 0), "sideways"), ((11_000, 0, 0), "more than a train")]
)
def test_a_motion_that_no_train_has_is_refused(linear, words):
    with pytest.raises(InputError, match=words):
        train_rates([Odometry(1.0, None, np.array(linear, float), ZERO)], HERE)


def from_a_bag(sent, mounts, folder):
    with write_bag(folder / "bag") as bag:
        bag.transforms(sent[0].stamp, mounts)
        for each in sent:
            bag.odometry("/odometry", each)
        bag.cloud("/points", sent[-1].stamp, "base_link", POINTS)
    recording = BagRecording(folder / "bag", SourceOptions(), Mounting())
    (reading,) = recording
    assert reading.rates == recording[0].rates
    return reading


def from_the_node(sent, mounts, _):
    own = NodeSettings()
    odometry = Stream("/odometry", own)
    sensors = Sensors(OnboardSettings(), own, Stream("/camera_info", own), odometry)
    tree = blank_message(bags.TRANSFORMS)
    for child, pose in mounts.items():
        link = messages.encode_header(blank_message("geometry_msgs/msg/TransformStamped"), 0, "base_link")
        link.child_frame_id = child
        messages.encode_pose(link.transform, pose)
        tree.transforms.append(link)
    sensors.add_transforms(tree)
    for each in sent:
        sensors.add_odometry(
            odometry.add(messages.encode_odometry(blank_message(bags.ODOMETRY), each), each.stamp)
        )
    cloud = messages.encode_cloud(blank_message(bags.CLOUD), POINTS, lambda **field: type("Field", (), field))
    stamp = sent[-1].stamp
    arrival = Arrival("/points", messages.encode_header(cloud, stamp, "base_link"), stamp, stamp)
    return sensors.read(Bundle({0: arrival}, None, []))


@pytest.mark.parametrize("read", [from_a_bag, from_the_node])
@pytest.mark.parametrize("hz", [2, 50])
@pytest.mark.parametrize("child", ["imu", "unmounted", ""])
def test_the_node_and_a_bag_give_the_same(read, hz, child, tmp_path):
    sent = in_world(drive(-11, heading_deg=120, mount=BACKWARDS, hz=hz))
    reading = read([replace(each, child_frame_id=child) for each in sent], {"imu": BACKWARDS}, tmp_path)
    if child == "imu":
        assert reading.rates == pytest.approx((-11, 0), abs=1e-3) and not reading.warnings
    else:
        assert reading.rates is None
        assert reading.warnings[0].startswith(
            f"odometry left out: /odometry: no static transform from {child!r}"
        )
