"""Starting and ending: `live`, `play` and the executables that launch files run."""

import csv
import logging
import os
import signal
import subprocess
import sys
from itertools import cycle
from pathlib import Path

import pytest
from support.ros import COMMAND, PATIENCE

from loop_closure_ros.nodes.common.stage_node import StageNode
from loop_closure_ros.nodes.launching.processes import STAGES

SCRIPTS = Path(__file__).parents[2] / "scripts"


def test_a_signal_ends_each_executable_cleanly(bench, capfd):
    nodes = [subprocess.Popen([sys.executable, SCRIPTS / f"{stage}_node"]) for stage in STAGES]
    for node in nodes:
        bench.callback(node.kill)
    bench.wait(lambda: all(map(bench.status, STAGES)))
    for node, number in zip(nodes, cycle([signal.SIGINT, signal.SIGTERM])):
        node.send_signal(number)
    assert [node.wait(PATIENCE) for node in nodes] == [0] * len(STAGES)
    assert "Traceback" not in capfd.readouterr().err


def test_ctrl_c_during_start_up_ends_the_nodes_cleanly(bench, capfd):
    live = bench.start()
    bench.wait(lambda: len(live.nodes()) == len(STAGES))
    for pid in (*live.nodes().values(), live.pid):
        os.kill(pid, signal.SIGINT)
    assert live.wait(PATIENCE) == 0
    assert "Traceback" not in capfd.readouterr().err


def test_no_node_outlives_a_killed_command(bench):
    live = bench.start(stages=["camera"])
    bench.wait(lambda: "camera_node" in bench.node.get_node_names())
    live.kill()
    bench.wait(lambda: "camera_node" not in bench.node.get_node_names())


def test_no_node_outlives_a_killed_demo_or_benchmark(bench):
    code = (
        "from loop_closure_ros.nodes.launching.live_process import Config, LiveProcess\n"
        "LiveProcess(Config(), ['--nodes=camera']).wait()"
    )
    owner = subprocess.Popen([sys.executable, "-c", code])
    bench.callback(owner.kill)
    bench.wait(lambda: "camera_node" in bench.node.get_node_names())
    owner.kill()
    bench.wait(lambda: "camera_node" not in bench.node.get_node_names())


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["live", "-p", "verification.min_inlier:=9"], "verification.min_inliers"),
        (["live", "-r", "image=/camera"], "from:=to"),
        (["live", "--namespace", "robot-1"], "robot-1"),
        (["live", "--nodes", "camera", "-p", "calibration:=missing.yaml"], "missing.yaml"),
        (["live", "--nodes", "camera", "-p", "topics.image:=a b"], "topics"),
        (["live", "--nodes", "place", "-p", "backend:=votting"], "votting"),
        (["play", "missing"], "missing"),
    ],
)
def test_bad_input_gives_one_message_and_status_2(network, arguments, cause):
    result = subprocess.run([*COMMAND, *arguments], capture_output=True, text=True, timeout=300)
    assert result.returncode == 2
    assert cause in result.stderr
    assert len(result.stderr.splitlines()) == 1


def test_a_node_that_cannot_write_its_log_says_so(network, tmp_path):
    (tmp_path / "ros").touch()
    result = subprocess.run([*COMMAND, "live", "--nodes=camera"], capture_output=True, text=True, timeout=300)
    assert result.returncode == 2
    assert "camera_node: error: ROS cannot start" in result.stderr
    assert str(tmp_path / "ros") in result.stderr
    assert "Traceback" not in result.stderr


def test_a_node_leaves_the_root_logger_alone(bench):
    root = logging.getLogger()
    handlers = list(root.handlers)
    node = StageNode("place_node")
    bench.callback(node.close)
    assert root.handlers == handlers
    assert node.diagnostics in logging.getLogger("loop_closure_ros").handlers


def test_the_benchmark_measures_the_nodes(network, tmp_path):
    options = ["--size", "320x240", "--frames", "40", "--live", "320x240", "-p", "search.skip_recent:=5"]
    subprocess.run([*COMMAND, "benchmark", "-o", tmp_path, *options], check=True, timeout=600)
    [row] = csv.DictReader((tmp_path / "live.csv").read_text().splitlines())
    assert 0 < int(row["keyframes"]) < int(row["frames"])
    assert float(row["cores"]) == pytest.approx(sum(float(row[f"{stage}_cores"]) for stage in STAGES), abs=0.03)
    assert float(row["cores"]) > 0
    assert float(row["rss_mb"]) > 100
