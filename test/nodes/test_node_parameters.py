"""The nodes as launch files and `ros2 run` start them: each executable is handed the parameter file."""

import subprocess
import sys
from pathlib import Path

from support.ros import PATIENCE

SCRIPTS = Path(__file__).parents[2] / "scripts"
SHARED_FILE = """
/**:
  ros__parameters:
    wheel_radius: 0.1
    keyframes.min_distance: 0.3
place_node:
  ros__parameters:
    use_sim_time: true
    keyframes.min_distance: 0.4
/r1/verification_node:
  ros__parameters:
    sensor: mono
/r2/verification_node:
  ros__parameters:
    sensor: stereo
amcl:
  ros__parameters:
    max_beams: 60
"""


def start_camera_node(bench, *arguments):
    command = [sys.executable, SCRIPTS / "camera_node", "--ros-args", *arguments]
    process = subprocess.Popen(command, stderr=subprocess.PIPE, text=True)
    bench.callback(process.communicate)
    bench.callback(process.terminate)
    return process


def test_a_file_with_a_section_for_each_node_means_the_same_as_under_live(bench, tmp_path):
    file = tmp_path / "robot.yaml"
    file.write_text(SHARED_FILE)
    start_camera_node(bench, "-r", "__ns:=/r1", "-r", "__node:=launched", "--params-file", file)
    bench.start(stages=["camera"], options=["--namespace=r1", f"--config={file}"])
    for node in ("/r1/launched", "/r1/camera_node"):
        assert bench.get(node, "keyframes.min_distance") == 0.4
        assert bench.get(node, "sensor") == "mono"
        assert bench.get(node, "use_sim_time") is True


def test_a_misspelt_section_ends_the_node_with_the_cause(bench, tmp_path):
    file = tmp_path / "robot.yaml"
    file.write_text(SHARED_FILE.replace("place_node", "plaec_node"))
    node = start_camera_node(bench, "--params-file", file)
    assert node.wait(PATIENCE) == 2
    assert "did you mean place_node?" in node.stderr.read()


def test_a_parameter_set_on_the_wrong_node_names_the_right_one(bench):
    start_camera_node(bench)
    for name, value, reason in [
        ("verification.min_inliers", 20, "belongs to verification_node"),
        ("backend", "gist", "belongs to place_node"),
        ("keyframes.min_distanc", 0.4, "did you mean keyframes.min_distance?"),
    ]:
        refusal = bench.set("camera_node", name, value)
        assert not refusal.successful
        assert reason in refusal.reason
        assert bench.get("camera_node", name) is None
    assert bench.set("camera_node", "keyframes.min_distance", 0.4).successful
    assert bench.set("camera_node", "use_sim_time", True).successful
