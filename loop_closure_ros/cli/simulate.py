"""`loop-closure simulate`: write laps of the simulated hall as a bag, with the true poses."""

import argparse
import math
from pathlib import Path

from loop_closure_ros.errors import InputError
from loop_closure_ros.geometry.camera import Camera
from loop_closure_ros.parameters.camera import MAX_CAMERAS
from loop_closure_ros.recordings.bags.writer import write_bag
from loop_closure_ros.recordings.files.trajectories import write_trajectory
from loop_closure_ros.simulation.odometry import Drift
from loop_closure_ros.simulation.recording import CAMERA, RECTIFIED, UNRECTIFIED, RigCamera, Scenario, simulate
from loop_closure_ros.simulation.routes import laps, mount, standing, there_and_back

PAIRS = {"stereo": RECTIFIED, "unrectified": UNRECTIFIED}
CAMERAS = {  # The fisheyes see about 200 degrees across.
    "pinhole": CAMERA,
    "equidistant": Camera(640, 640, 183.0, 183.0, 319.5, 319.5, "equidistant", (0.0, 0.0, 0.0, 0.0)),
    "double_sphere": Camera(640, 640, 147.0, 147.0, 319.5, 319.5, "double_sphere", (-0.2, 0.58)),
    "mei": Camera(640, 640, 560.0, 560.0, 319.5, 319.5, "mei", (1.9, -0.05, 0.1, 0.0, 0.0)),
    "equirectangular": Camera.panorama(1024, 512),
}
NUMBERS = {  # Default, least, greatest, and meaning.
    "laps": (2.0, 0.01, 1000, "laps of the hall"),
    "cameras": (1, 1, MAX_CAMERAS, "cameras of a rig, evenly around the body"),
    "lag": (0.0, 0, 1, "seconds by which the further cameras' frames follow the first's"),
    "noise": (Drift.noise, 0, 1, "random error of the odometry, as a share of each step"),
    "scale-error": (Drift.scale_error, -0.9, 10, "share by which the odometry overstates distances"),
    "turn": (Drift.turn, -1, 1, "steady false turn of the odometry, in radians per metre"),
    "seed": (0, 0, 2**32, "seed of the noise"),
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("bag", metavar="BAG", type=Path, help="new folder for the ROS 2 bag")
    parser.add_argument("--sensor", choices=("mono", "rgbd", *PAIRS), default="mono", help="cameras (default: mono)")
    parser.add_argument("--lens", choices=CAMERAS, default="pinhole", help="lens model (default: pinhole)")
    parser.add_argument("--return-trip", action="store_true", help="turn round after the laps, and drive them back")
    for name, (default, _, _, meaning) in NUMBERS.items():
        parser.add_argument(
            f"--{name}", metavar="N", type=type(default), default=default, help=f"{meaning} (default: {default})"
        )


def main(args: argparse.Namespace) -> int:
    for name, (_, least, greatest, _) in NUMBERS.items():
        if not least <= (value := getattr(args, name.replace("-", "_"))) <= greatest:
            raise InputError(f"--{name} must be from {least} to {greatest}, not {value}")
    route = laps(args.laps)
    if args.return_trip:
        route = there_and_back(route, laps(args.laps, start=1.0))
    headings = [math.tau * view / args.cameras for view in range(1, args.cameras)]
    rig = [RigCamera(standing(0, 0, each) @ mount(), depth=args.sensor == "rgbd", lag=args.lag) for each in headings]
    scenario = Scenario(
        route=route,
        camera=CAMERAS[args.lens],
        rig=rig,
        depth=args.sensor == "rgbd",
        T_camera_right=PAIRS.get(args.sensor),
        drift=Drift(args.noise, args.scale_error, args.turn),
    )
    simulation = simulate(scenario, args.seed)
    write_bag(args.bag, simulation.events())
    truth = args.bag / "truth" / "poses.txt"
    truth.parent.mkdir()
    write_trajectory(truth, simulation.stamps, simulation.truth)
    print(f"Wrote {simulation.frames} frames to {args.bag}, and their true poses to {truth}")
    return 0
