"""What stands in the way of publishing map→odom: another publisher of it, or odometry that is already in `map`."""

from collections.abc import Collection

from loop_closure_ros.records.inputs import frame_name


def map_frame_above(odom_frame: str, wanted: str) -> str:
    """The name of the map's frame, which is `wanted` unless the odometry has taken that, as mavros's does."""
    if frame_name(wanted) == odom_frame:
        return f"{odom_frame}_corrected"
    return wanted


def describe_renaming(odom_frame: str, map_frame: str) -> str:
    return (
        f"the odometry's frame is '{odom_frame}', so the corrected poses are in '{map_frame}', and /tf gets "
        f"{map_frame} -> {odom_frame}. Set frames.map to choose another name"
    )


def describe_rival(parent: str, odom_frame: str, senders: Collection[str]) -> str:
    who = " or ".join(sorted(senders)) or "another node"
    return (
        f"{who} also publishes {parent} -> {odom_frame}, and a frame can have one parent only. Switch that transform "
        "off (for a ZED camera: publish_map_tf:=false), or set graph.enabled to false"
    )
