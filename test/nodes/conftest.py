import os
from importlib.util import find_spec

import pytest

from loop_closure_ros.nodes.launching.private import use_private_network

if not os.environ.get("CI") and not (find_spec("rclpy") and find_spec("loop_closure_ros.msg")):
    pytest.skip("needs ROS 2 and the generated messages; run `make test`", allow_module_level=True)

# Before rclpy is imported, and for every process that a test starts.
use_private_network()
# Before any message is imported: Humble and Jazzy may check the type of every field, and Kilted does if told to.
os.environ["ROS_PYTHON_CHECK_FIELDS"] = "1"


@pytest.fixture
def network(monkeypatch, tmp_path):
    """Maps and logs stay in the test's folder."""
    monkeypatch.setenv("ROS_HOME", str(tmp_path / "ros"))


@pytest.fixture
def bench(network):
    from support.ros import Bench

    with Bench() as bench:
        yield bench
