"""Keeps the nodes of the demo, the benchmarks and the tests away from any robot.

A domain of their own is not enough: a discovery server joins all domains, and a profile or a router may lead to
other hosts. So they use Fast DDS, which every distribution installs, with none of the user's settings for it.
"""

import ctypes
import os
import socket
from functools import cache

from loop_closure_ros.errors import LoopClosureError

MIDDLEWARE = "rmw_fastrtps_cpp"
PRIVATE_DOMAINS = range(40, 101)  # Their ports lie below those that Linux hands out at random.
NETWORK_PREFIXES = (
    "FASTDDS_",
    "FASTRTPS_",
    "RMW_",
    "ROS2_EASY_MODE",
    "ROS_DISCOVERY_SERVER",
    "ROS_LOCALHOST_ONLY",
    "ROS_STATIC_PEERS",
    "ROS_SUPER_CLIENT",
)


def use_private_network(domain: int | None = None) -> None:
    """Change the environment of this process, and so of its children. Importing rclpy may settle the middleware."""
    settings = private_settings(domain)
    for name in network_variables():
        del os.environ[name]
    os.environ.update(settings)
    try:
        ctypes.CDLL(f"lib{MIDDLEWARE}.so")
    except OSError as error:
        raise LoopClosureError(
            f"this command needs {MIDDLEWARE} to keep its nodes away from any robot, whichever middleware the robot "
            f"uses; install that ROS package ({error})"
        ) from error


def network_variables() -> list[str]:
    """Those in the environment that could lead to a robot."""
    return [name for name in os.environ if name.startswith(NETWORK_PREFIXES)]


def private_settings(domain: int | None = None) -> dict[str, str]:
    if domain is None:
        domain = claim_domain()
    settings = {
        "RMW_IMPLEMENTATION": MIDDLEWARE,
        "ROS_DOMAIN_ID": str(domain),
        "ROS_AUTOMATIC_DISCOVERY_RANGE": "LOCALHOST",
        "SKIP_DEFAULT_XML_FILE": "1",  # A profile in the working folder.
    }
    if os.environ.get("ROS_DISTRO") == "humble":
        settings["ROS_LOCALHOST_ONLY"] = "1"
    return settings


@cache
def claim_domain() -> int:
    """An abstract socket's name is held until the process ends, so no two of ours share a domain."""
    users_domain = os.environ.get("ROS_DOMAIN_ID", "").strip()
    for domain in PRIVATE_DOMAINS:
        if str(domain) == users_domain:
            continue
        with socket.socket(socket.AF_UNIX) as claim:
            try:
                claim.bind(f"\0loop_closure_ros/domain/{domain}")
            except OSError:
                continue
            claim.detach()
        return domain
    raise LoopClosureError("every private ROS domain on this computer is in use")
