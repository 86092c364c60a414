"""The bag player, with a made-up clock."""

from itertools import islice
from types import SimpleNamespace

import numpy as np
import pytest

pytest.importorskip("rclpy")

from rail_bev_ros.io.ros.bag_writing import write_bag
from rail_bev_ros.io.ros.bags import Bag
from rail_bev_ros.nodes.clients import replay


@pytest.mark.parametrize("rate", [0.5, 1, 4])
def test_a_loop_keeps_its_pace_and_time_jumps_back_before_each_lap(rate, tmp_path, monkeypatch):
    clock, sent = SimpleNamespace(now=0.0), []

    def sleep(seconds):
        clock.now += max(seconds, 1e-9)

    def publisher(_kind, topic, _quality):
        return SimpleNamespace(
            publish=lambda message: sent.append((topic, clock.now, message)),
            wait_for_all_acked=lambda _: sleep(3),  # Fast DDS asks for acknowledgements this seldom.
        )

    monkeypatch.setattr(replay, "time", SimpleNamespace(monotonic=lambda: clock.now, sleep=sleep))
    with write_bag(tmp_path / "bag") as bag:
        for stamp in (5.0, 5.1, 5.2):
            bag.text("/notes", stamp, "")
        bag.transforms(5.2, {"lidar": np.eye(4)})
    with Bag(tmp_path / "bag") as bag:
        player = replay.Player(SimpleNamespace(create_publisher=publisher), bag, clock=True)
        assert list(islice(player.play(rate, True, lambda: False), 9)) == [1, 2, 3] * 3

    assert [topic for topic, *_ in sent if topic != "/clock"] == ["/tf_static"] + ["/notes"] * 9
    notes = [at for topic, at, _ in sent if topic == "/notes"]
    assert np.diff(notes) == pytest.approx(0.1 / rate, abs=1e-6)
    ticks = [(at, message.clock.nanosec) for topic, at, message in sent if topic == "/clock"]
    assert [nanosec for at, nanosec in ticks if at < notes[3]][-1] == 0
