"""Gives Fast DDS room for images, unless the user has configured it."""

import os
import shutil
from pathlib import Path

from loop_closure_ros.parameters.loading import PRESETS

PROFILE_VARIABLES = FROM_KILTED, BEFORE_KILTED = "FASTDDS_DEFAULT_PROFILES_FILE", "FASTRTPS_DEFAULT_PROFILES_FILE"
PROFILES_IN_WORKING_FOLDER = ("DEFAULT_FASTDDS_PROFILES.xml", "DEFAULT_FASTRTPS_PROFILES.xml")
SHARED_MEMORY = Path("/dev/shm")
MIN_FREE_BYTES = 256 << 20  # A container may have 64 MiB in all.


def transport_environment() -> dict[str, str]:
    """What to add to the environment before `rclpy.init`."""
    configured = any(map(os.environ.get, (*PROFILE_VARIABLES, "FASTDDS_BUILTIN_TRANSPORTS"))) or any(
        Path(name).exists() for name in PROFILES_IN_WORKING_FOLDER
    )
    if configured or not SHARED_MEMORY.is_dir() or shutil.disk_usage(SHARED_MEMORY).free < MIN_FREE_BYTES:
        return {}
    variable = BEFORE_KILTED if os.environ.get("ROS_DISTRO") in ("humble", "iron", "jazzy") else FROM_KILTED
    return {variable: str(PRESETS / "fastdds.xml")}
