"""The options that set parameters, shared by the commands."""

import argparse

from loop_closure_ros.parameters.config import Config
from loop_closure_ros.parameters.loading import load_config


def add_config_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "-c",
        "--config",
        action="append",
        default=[],
        metavar="FILE",
        help="ROS parameter file, or the name of a preset; later ones win",
    )
    parser.add_argument(
        "-p",
        "--param",
        action="append",
        default=[],
        metavar="NAME:=VALUE",
        help="set one parameter, over what the files say",
    )


def config_from(args: argparse.Namespace) -> Config:
    return load_config(args.config, args.param)
