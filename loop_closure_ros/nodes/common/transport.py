"""Gives Fast DDS room for images, unless the user has configured it."""

import os
import shutil
from importlib.metadata import version
from pathlib import Path

from loop_closure_ros.parameters.loading import PRESETS

FROM_KILTED = "FASTDDS_DEFAULT_PROFILES_FILE"
BEFORE_KILTED = "FASTRTPS_DEFAULT_PROFILES_FILE"
KILTED_RCLPY = 9  # Its major version. ROS_DISTRO is not set where ROS comes as wheels.
PROFILE_VARIABLES = (FROM_KILTED, BEFORE_KILTED)
PROFILES_IN_WORKING_FOLDER = ("DEFAULT_FASTDDS_PROFILES.xml", "DEFAULT_FASTRTPS_PROFILES.xml")
OUR_PROFILE = PRESETS / "fastdds.xml"
SHARED_MEMORY = Path("/dev/shm")
MIN_FREE_BYTES = 256 << 20  # A container may have 64 MiB in all.


def transport_environment() -> dict[str, str]:
    """What to add to the environment before `rclpy.init`."""
    if profile_files() or os.environ.get("FASTDDS_BUILTIN_TRANSPORTS"):
        return {}
    if not SHARED_MEMORY.is_dir() or shutil.disk_usage(SHARED_MEMORY).free < MIN_FREE_BYTES:
        return {}
    return {profile_variable(): str(OUR_PROFILE)}


def profile_files() -> list[Path]:
    """The XML profiles that Fast DDS will load."""
    files = [Path(os.environ[name]) for name in PROFILE_VARIABLES if os.environ.get(name)]
    if os.environ.get("SKIP_DEFAULT_XML_FILE") != "1":
        files += [Path(name) for name in PROFILES_IN_WORKING_FOLDER if Path(name).exists()]
    return files


def profile_variable() -> str:
    """Fast DDS 3 renamed the variable, and ROS warns of the old name."""
    rclpy_major = int(version("rclpy").partition(".")[0])
    if rclpy_major < KILTED_RCLPY:
        return BEFORE_KILTED
    return FROM_KILTED
