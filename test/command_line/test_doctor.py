from dataclasses import replace

import numpy as np
import pytest
from support.bags import messages_of, whole
from support.faults import misreported, stop_and_go, turned
from support.scenes import SENSORS, small

from loop_closure_ros.cli.main import main
from loop_closure_ros.geometry.poses import angle, between, from_row
from loop_closure_ros.parameters.loading import read_parameters
from loop_closure_ros.records.inputs import Frame, Odometry, Transform
from loop_closure_ros.simulation.routes import laps, standing

NAMES = {
    "image": ["/cam/left/image_raw"],
    "camera_info": ["/cam/left/camera_info"],
    "right/image": ["/cam/right/image_raw"],
    "right/camera_info": ["/cam/right/camera_info"],
    "depth": ["/cam/aligned_depth/image_raw"],
    "odom": ["/wheel/odom"],
}
MONO = {"topics.image": "/cam/left/image_raw", "topics.camera_info": "/cam/left/camera_info", "sensor": "mono"}
WHEELS = {"topics.odometry": "/wheel/odom"}


def events(sensor="mono", changes=None):
    """Four frames. `changes` maps a type of event to a function that replaces it."""
    simulation = small(route=laps(0.1, 40), **SENSORS[sensor])
    return [(changes or {}).get(type(event), lambda same: same)(event) for event in simulation.events()]


@pytest.fixture
def doctor(tmp_path, capsys):
    def examine(messages, *options, **names):
        names = NAMES | names
        messages = [each._replace(topic=name) for each in messages for name in names.get(each.topic, [each.topic])]
        bag, file = whole("mcap")(tmp_path / "bag", messages), tmp_path / "robot.yaml"
        return main(["doctor", str(bag), "-o", str(file), *options]), capsys.readouterr().out, read_parameters(file)

    return examine


@pytest.mark.parametrize(
    ("sensor", "wanted", "words"),
    [
        ("mono", {}, "mono8, 320 x 240, in 'camera_optical'"),
        ("rgbd", {"sensor": "rgbd", "topics.depth": "/cam/aligned_depth/image_raw"}, "of its pixels hold a range"),
        (
            "stereo",
            {
                "sensor": "stereo",
                "topics.right_image": "/cam/right/image_raw",
                "topics.right_camera_info": "/cam/right/camera_info",
            },
            "0.120 m from the left",
        ),
    ],
)
def test_a_healthy_bag_gets_parameters_for_its_rig(doctor, sensor, wanted, words):
    status, text, parameters = doctor(messages_of(events(sensor)))
    assert (status, parameters) == (0, MONO | WHEELS | wanted)
    assert words in text
    assert "'camera_optical' is 1.04 m from 'base_link'" in text


def test_odometry_is_found_on_tf_under_any_name(doctor):
    on_tf = {Odometry: lambda each: Transform(each.stamp, "r1/odom", "base_link", each.T_odom_body, False)}
    status, _, parameters = doctor(messages_of(events(changes=on_tf)))
    assert (status, parameters) == (0, MONO | {"odometry.source": "tf", "odometry.odom_frame": "r1/odom"})


def test_what_is_missing_but_not_needed_is_a_note(doctor):
    status, text, parameters = doctor(messages_of(events()), camera_info=[], odom=[])
    assert (status, parameters) == (0, {"topics.image": "/cam/left/image_raw", "sensor": "mono"})
    assert [line.split()[1] for line in text.splitlines() if line.startswith("note")] == [
        "calibration",
        "odometry",
        "set-up",
    ]


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({Transform: lambda each: replace(each, child="lidar")}, "no transform joins 'base_link' and 'camera_optical'"),
        ({Frame: lambda each: replace(each, stamp=0)}, "stamps of /cam/left/image_raw are all zero"),
        ({Frame: lambda each: replace(each, camera=each.camera.resized(320, 180))}, "another shape"),
        (
            {
                Transform: lambda each: replace(each, child="camera_link", T_parent_child=standing(0.3, 0)),
                Frame: lambda each: replace(each, optical_frame="camera_link"),
            },
            "the z axis of 'camera_link' points up",
        ),
    ],
)
def test_a_fault_is_named_and_gives_status_1(doctor, changes, words):
    status, text, _ = doctor(messages_of(events(changes=changes)))
    (fault,) = [line for line in text.splitlines() if line.startswith("FAULT")]
    assert status == 1
    assert words in fault


def test_odometry_on_another_clock_is_named_with_its_offset(doctor):
    messages = list(messages_of(events()))
    for each in messages:
        if each.topic == "odom":
            each.message.header.stamp.sec -= 2
    status, text, _ = doctor(messages)
    assert status == 1
    assert "the stamps of /wheel/odom are 2.000 s behind" in text


def test_its_parameters_settle_a_choice_for_run(doctor, tmp_path):
    cameras = {"image": ["/front/image", "/rear/image"], "camera_info": ["/rear/camera_info"]}
    status, text, _ = doctor(messages_of(events()), "--image-topic", "/rear/image", odom=["/a", "/b"], **cameras)
    assert status == 1
    assert "/a, /b all fit. The first is used; choose with --odometry-topic" in text
    run = ["run", str(tmp_path / "bag"), "-o", str(tmp_path / "out")]
    assert main(run) == 2
    assert main([*run, "-c", str(tmp_path / "robot.yaml")]) == 0
    assert len((tmp_path / "out" / "trajectory.txt").read_text().splitlines()) == 5


def test_a_real_bag_without_a_camera_gets_no_parameters(data, tmp_path, capsys):
    assert main(["doctor", str(data / "rosbags" / "nav2_turtlebot.mcap"), "-o", str(tmp_path / "robot.yaml")]) == 1
    text = capsys.readouterr().out
    assert "there is no camera image" in text
    assert "/odom: 2639 poses of 'base_link'" in text
    assert "reliable: /odom" in text
    assert not list(tmp_path.iterdir())


def test_a_file_is_never_overwritten_and_a_folder_is_no_bag(tmp_path, capsys):
    (tmp_path / "robot.yaml").write_text("mine")
    assert main(["doctor", str(tmp_path), "-o", str(tmp_path / "robot.yaml")]) == 2
    assert main(["doctor", str(tmp_path)]) == 2
    assert (tmp_path / "robot.yaml").read_text() == "mine"
    assert "is not a bag" in capsys.readouterr().err


def test_a_wrong_mount_is_estimated_and_filled_in(doctor):
    simulation = small(route=laps(0.6, 56))
    true = simulation.scenario.T_body_camera
    status, text, parameters = doctor(messages_of(misreported(simulation, true @ turned(0, 0, 90))))
    assert status == 1
    assert "mount is wrong" in text
    found = from_row([float(word) for word in parameters["odometry.mount"].split()])
    assert np.degrees(angle(between(found, true))) < 3


def test_a_late_clock_is_measured_and_filled_in(doctor):
    simulation = small(route=stop_and_go(1, 80), rate=5)
    status, _, parameters = doctor(messages_of(misreported(simulation, late=0.3)))
    assert status == 1
    assert parameters["odometry.image_delay"] == pytest.approx(0.3, abs=0.06)
    assert "odometry.mount" not in parameters


def test_a_sound_set_up_is_confirmed(doctor):
    status, text, parameters = doctor(messages_of(small(route=laps(0.6, 56)).events()))
    assert (status, parameters) == (0, MONO | WHEELS)
    assert "the images agree with the odometry" in text


def test_odometry_in_the_frame_map_gets_another_name_for_the_maps_frame(doctor):
    status, _, parameters = doctor(
        messages_of(events(changes={Odometry: lambda each: replace(each, odom_frame="map")}))
    )
    assert (status, parameters) == (0, MONO | WHEELS | {"frames.map": "map_corrected"})


def test_a_recorded_parent_of_the_odometrys_frame_is_noted(doctor):
    recorded = events()
    status, text, _ = doctor(messages_of([Transform(recorded[0].stamp, "map", "odom", np.eye(4), True), *recorded]))
    assert status == 0
    assert "another node also publishes map -> odom" in text
