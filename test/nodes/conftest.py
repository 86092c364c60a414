import os
import signal

import pytest

# Without this, rclpy serialises a value of the wrong type as garbage.
os.environ["ROS_PYTHON_CHECK_FIELDS"] = "1"


@pytest.fixture(scope="session")
def ros():
    """The tests' own node, on a domain that stays on this machine. Node processes inherit the domain."""
    pytest.importorskip("rclpy")
    from rail_bev_ros.nodes.clients.local import client_node, keep_local

    keep_local()
    # A test run in the background of a script ignores Ctrl-C, and so would the commands that it starts.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    with client_node("tests") as node:
        yield node
