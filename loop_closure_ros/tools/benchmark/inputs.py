"""Simulated recordings to measure on, written to the disk so that rendering costs the measured process nothing."""

from dataclasses import replace
from pathlib import Path

import cv2
import yaml

from loop_closure_ros.errors import InputError
from loop_closure_ros.recordings.bags.writer import write_bag
from loop_closure_ros.recordings.files.side_files import SIDE_FILES
from loop_closure_ros.recordings.files.trajectories import write_trajectory
from loop_closure_ros.simulation.recording import CAMERA, RECTIFIED, Scenario, Simulation, simulate
from loop_closure_ros.simulation.routes import laps

Size = tuple[int, int]

READERS = ("folder", "video", "mcap", "sqlite3")
LAPS = 1.5
MIN_FRAMES_PER_LAP = 40
FRAMES_A_SECOND = 4


def scenario(size: Size, sensor: str, frames: int) -> Scenario:
    """A lap and a half, so that a third of the frames are revisits. Every size sees equally wide."""
    camera = CAMERA.resized(*size)
    frames_per_lap = max(MIN_FRAMES_PER_LAP, round(frames / LAPS))
    return Scenario(
        route=laps(frames / frames_per_lap, frames_per_lap),
        camera=replace(camera, fy=camera.fx),
        depth=sensor == "rgbd",
        T_camera_right=RECTIFIED if sensor == "stereo" else None,
        rate=FRAMES_A_SECOND,
    )


def write_input(folder: Path, scenario: Scenario, reader: str) -> Path:
    """Write into a new `folder`, and return what to open. Only bags hold depth or a right camera."""
    simulation = simulate(scenario)
    if reader in ("mcap", "sqlite3"):
        write_bag(folder, simulation.events(), reader)
        return folder
    folder.mkdir()
    _write_side_files(folder, simulation)
    images = (simulation.pixels(index).image for index in range(simulation.frames))
    if reader == "folder":
        for index, image in enumerate(images):
            cv2.imwrite(str(folder / f"{index}.jpg"), image)
        return folder
    path = folder / "video.mp4"
    size = (scenario.camera.width, scenario.camera.height)
    video = cv2.VideoWriter(str(path), cv2.VideoWriter.fourcc(*"mp4v"), scenario.rate, size, isColor=False)
    if not video.isOpened():
        raise InputError("this build of OpenCV cannot write MPEG-4 video")
    for image in images:
        video.write(image)
    video.release()
    return path


def _write_side_files(folder: Path, simulation: Simulation) -> None:
    camera = simulation.scenario.camera
    T_body_camera = simulation.scenario.T_body_camera
    calibration = {
        "image_width": camera.width,
        "image_height": camera.height,
        "camera_matrix": {"rows": 3, "cols": 3, "data": camera.matrix.ravel().tolist()},
        "distortion_model": "plumb_bob",
        "distortion_coefficients": {"rows": 1, "cols": 5, "data": [0.0] * 5},
    }
    (folder / SIDE_FILES["camera"]).write_text(yaml.safe_dump(calibration), encoding="utf-8")
    poses = (T_odom_body @ T_body_camera for T_odom_body in simulation.odometry)
    write_trajectory(folder / SIDE_FILES["odometry"], simulation.stamps, poses)
