from pathlib import Path

import pytest
import yaml

from loop_closure_ros.errors import ParameterError
from loop_closure_ros.parameters.config import Config
from loop_closure_ros.parameters.declare import changed, values
from loop_closure_ros.parameters.loading import PRESETS, load_config, load_node_config, read_parameters
from loop_closure_ros.parameters.reference import COMMAND, GENERATED

ROOT = Path(__file__).resolve().parents[2]
WANTED = changed(Config(), {"keyframes.keep_all": True, "odometry.wait": 0.5, "robot": "007"})
NESTED = (
    "/**:\n  ros__parameters:\n    robot: '007'\n    keyframes:\n      keep_all: true\n    odometry:\n      wait: 0.5\n"
)


@pytest.fixture
def saved(tmp_path):
    def save(content, name="robot.yaml"):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return tmp_path / name

    return save


@pytest.mark.parametrize(
    "content",
    [
        NESTED,
        "\ufeff" + NESTED.replace("\n", "\r\n"),
        f"%YAML 1.1\n---\n# A comment.\n{NESTED}...\n",
        "/**:\n  ros__parameters: {robot: 007, keyframes.keep_all: Yes, odometry.wait: 5e-1}",
        "robot: 007\nkeyframes: {keep_all: on}\nodometry.wait: .5",
        NESTED.replace("/**", "/rover/camera_node"),
        NESTED.replace("/**:", "rover:\n camera_node:"),
        "camera_node: {ros__parameters: {odometry.wait: 0.5}}\n" + NESTED.replace("0.5", "3"),
        NESTED + "    qos_overrides./tf.publisher.depth: 5\namcl:\n  ros__parameters:\n    beams: [1, 2]\n",
        NESTED + "v4l2_camera: {ros__parameters: {device: /dev/video0, use_sim_time: true}}",
        NESTED + "yolo: {ros__parameters: {device: cpu}}",
        NESTED + "/rover/**: {ros__parameters: {odometry.wait: 3}}\nplace_node: {ros__parameters: {odometry.wait: .5}}",
        NESTED + "    graph:\n    # dof: 3\n",
    ],
)
def test_files_as_people_write_them(saved, content):
    assert load_config([saved(content)]) == WANTED


@pytest.mark.parametrize("content", ["", "# Nothing yet.\n", "/**:\n  ros__parameters:\n", "---\n"])
def test_a_file_that_sets_nothing_keeps_the_defaults(saved, content):
    assert load_config([saved(content)]) == Config()


def test_other_packages_parameters_for_every_node_are_ignored_with_a_warning(saved, caplog):
    file = saved(NESTED + "    robot_name: tb4\n    sensors: [lidar, imu]\n    map: {resolution: 0.05}\n")
    assert load_config([file]) == WANTED
    assert "robot_name, sensors, map.resolution" in caplog.text


@pytest.mark.parametrize(("namespace", "count"), [("r1", 300), ("/r2", 400), ("/fleet/r3", 500), ("", 600)])
def test_a_section_with_a_namespace_holds_only_there(saved, namespace, count):
    sections = {"/r1/place_node": 300, "/r2/**": 400, "/fleet/*/place_node": 500, "/**": 600}
    lines = [f"{nodes}: {{ros__parameters: {{features.count: {value}}}}}" for nodes, value in sections.items()]
    file = saved("\n".join([*lines, "camera_node: {ros__parameters: {sensor: mono}}"]))
    config = load_config([file], namespace=namespace)
    assert (config.features.count, config.sensor) == (count, "mono")
    assert load_node_config(["--ros-args", "--params-file", str(file)], "verification_node", namespace) == config


def test_a_node_takes_its_ros_arguments_in_order_and_skips_those_for_others(saved):
    ours = saved(NESTED)
    others = saved("amcl: {ros__parameters: {beams: 3}}", "navigation.yaml")
    renamed = saved("/front: {ros__parameters: {sensor: mono}}", "renamed.yaml")
    arguments = ["node", "-p", "threads:=9", "--ros-args", "-p", "robot:=early", "-p", "wheel_radius:=0.1"]
    for file in (ours, others, renamed):
        arguments += ["--params-file", str(file)]
    arguments += ["-p", "amcl:threads:=3", "--param", 'front:map.path:="a:=b"', "--", "-p", "threads:=9"]
    assert load_node_config(arguments, "front", "/") == changed(WANTED, {"sensor": "mono", "map.path": "a:=b"})


def test_later_files_and_overrides_win(saved):
    files = [saved("threads: 2\nsensor: mono\nrobot: a", "a.yaml"), saved("threads: 3\nrobot: b", "b.yaml")]
    config = load_config(files, ["robot:='c d'", "map.path:=a:=b", "features.count := 500"])
    assert (config.sensor, config.threads, config.robot) == ("mono", 3, "c d")
    assert (config.map.path, config.features.count) == ("a:=b", 500)


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (
            NESTED.replace("keep_all", "keepall"),
            "line 5: unknown parameter keyframes.keepall; did you mean keyframes.k",
        ),
        (NESTED.replace("0.5", "0,5"), "line 7: parameter odometry.wait must be a number, not '0,5'"),
        (NESTED.replace("0.5", "50"), "must be from 0.0 to 10.0"),
        (NESTED.replace("0.5", "nan"), "must be from 0.0 to 10.0"),
        (NESTED.replace("0.5", "[1, 2]"), "not a list"),
        (NESTED + "    odometry.wait: 2\n", "line 8: parameter odometry.wait is set twice"),
        (NESTED.replace("ros__", "ros_"), "needs `ros__parameters:`"),
        (NESTED.replace("/**", "loop_closure"), "for /loop_closure, but for none of"),
        ("amcl: {ros__parameters: {beams: 3}}", "for /amcl, but for none of"),
        (NESTED + "camra_node: {ros__parameters: {sensor: mono}}", "line 8: sensor is set for /camra_node"),
        (NESTED + "place: {ros__parameters: {backend: vlad, use_sim_time: true}}", "did you mean place_node?"),
        (NESTED + "/r1/vslam: {ros__parameters: {keyframes.keep_all: true}}", "did you mean /**?"),
        (NESTED + "    sensr: mono\n", "did you mean sensor?"),
        (NESTED + "camera_node: {ros__parameters: {wheel_radius: 0.1}}", "unknown parameter wheel_radius"),
        (NESTED.replace("    robot", "\trobot"), "is not YAML"),
        (NESTED.encode("utf-16"), "UTF-8"),
        ("sensor=mono", "holds no `name: value`"),
        ("a: &a {b: *a, c: *a, d: *a}", "more than"),
        ("amcl: {ros__parameters: &a {b: *a, c: *a, d: *a}}", "more than"),
        ("[" * 5000, "is not YAML"),
        ("#" * 2_000_000, "larger than"),
    ],
    ids=lambda value: repr(value[-30:]),
)
def test_a_bad_file_is_refused_with_the_cause(saved, content, words):
    with pytest.raises(ParameterError, match=r"robot\.yaml") as refusal:
        load_config([saved(content)])
    assert words in str(refusal.value)


@pytest.mark.parametrize("preset", sorted(path.stem for path in PRESETS.glob("*.yaml")))
def test_presets_load_by_name(preset):
    assert load_config([preset]) == changed(Config(), read_parameters(ROOT / "config" / f"{preset}.yaml"))


def test_the_default_preset_gives_every_default_the_type_that_ros_will_read():
    written = yaml.safe_load((PRESETS / "default.yaml").read_text())["/**"]["ros__parameters"]
    for name, default in values(Config()).items():
        group, _, leaf = name.rpartition(".")
        value = (written[group] if group else written)[leaf]
        assert (value, type(value)) == (default, type(default))


@pytest.mark.parametrize("file", GENERATED)
def test_generated_files_are_current(file):
    assert (ROOT / file).read_text(encoding="utf-8") == GENERATED[file](), f"run `{COMMAND}`"
