"""The level and the permitted speed, and that no fault of the input drops a level that is held."""

import plain_recordings
import pytest
import straight_line
from ros_train import WARN, says, started_train

from rail_bev_ros.io.ros import messages
from rail_bev_ros.nodes.onboard.refusals import Refusals

nav_msgs = pytest.importorskip("nav_msgs.msg")
sensor_msgs = pytest.importorskip("sensor_msgs.msg")


def braking(result):
    return result.status.level == "brake"


def test_the_level_is_published_and_outlasts_silence_and_bad_clouds(ros):
    with started_train({"alarm.hold_s": 60.0}) as train:
        train.watch("level", "permitted_speed")
        train.connect([])

        def moving():
            odometry = nav_msgs.Odometry(child_frame_id="base_link")
            odometry.twist.twist.linear.x = 9.0
            return [messages.encode_header(odometry, train.stamp, "odom"), train.cloud()]

        def heard(name, value):
            train.wait(lambda: pytest.approx(value) in [m.data for m in train.output(name)], name, 60)

        status = train.drive(lambda result: braking(result) and result.status.speed_mps, moving).status
        assert status.permitted_mps == pytest.approx(5.3, abs=0.3)
        heard("level", "brake")
        heard("permitted_speed", status.permitted_mps)
        values = train.diagnosed("clearance", WARN, "level brake; the train needs", moving)
        assert (values["level"], float(values["speed_mps"])) == ("brake", 9)
        assert 0 < float(values["permitted_mps"]) < 9

        assert braking(train.drive(says("no static transform"), lambda: [train.cloud(frame="nowhere")]))
        train.publish(messages.encode_header(train.cloud(), train.stamp - 30, "elsewhere"))
        assert braking(train.result_at(f"/{train.name}/output/result", train.stamp - 30))
        assert braking(train.expect(says("no cloud on")))
        heard("level", "brake")
        heard("permitted_speed", 0)


def test_a_frame_that_takes_too_long_keeps_the_level(ros):
    """Each cloud waits for an image that never comes, which makes it stale."""
    parameters = {"alarm.hold_s": 60.0, "alarm.margin_m": 50.0, "node.stale_s": 0.2, "node.wait_s": 0.4}
    with started_train(parameters) as train:
        train.drive(braking)
        train.publisher(sensor_msgs.Image)
        train.diagnosed("camera", WARN, "no image yet")
        train.drive(says("past node.stale_s"))
        assert all(map(braking, train.results()))


@pytest.mark.parametrize(
    ("ahead_s", "waited_s", "level"),
    [
        (0.1, 0.1, "brake"),
        (-5, 1, "brake"),
        (1e6, 1, "brake"),
        (0.1, 9, "brake"),
        (3, 3, "none"),
        (0, 3, "none"),
    ],
)
def test_a_level_lasts_its_time_whatever_the_refused_stamp(ahead_s, waited_s, level):
    pipeline = straight_line.pipeline(straight_line.Oracle(boxes=[plain_recordings.PERSON]))
    stamp = [pipeline.process(plain_recordings.frame(seed)) for seed in range(2)][-1].stamp
    refusals = Refusals(pipeline)
    refusals.processed(stamp, 50.0)
    result = refusals.refuse(stamp + ahead_s, 50 + waited_s, "late")
    assert (result.stamp, result.status.level, result.status.state) == (stamp + ahead_s, level, "unknown")
