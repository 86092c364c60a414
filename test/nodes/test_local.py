import os

import pytest

pytest.importorskip("rclpy")

from rail_bev_ros.nodes.clients.local import keep_local


@pytest.mark.parametrize(
    ("release", "name"),
    [("lyrical", "FASTDDS"), ("kilted", "FASTDDS"), ("jazzy", "FASTRTPS"), ("", "FASTRTPS")],
)
def test_each_release_gets_the_local_profile_and_not_the_users(release, name, monkeypatch):
    theirs = {f"{each}_DEFAULT_PROFILES_FILE": "theirs.xml" for each in ("FASTDDS", "FASTRTPS")}
    monkeypatch.setattr(os, "environ", {"ROS_DISTRO": release, "ROS2_EASY_MODE": "theirs.xml", **theirs})
    keep_local()
    assert os.environ[f"{name}_DEFAULT_PROFILES_FILE"].endswith("config/fastdds_local.xml")
    assert "theirs.xml" not in os.environ.values()
