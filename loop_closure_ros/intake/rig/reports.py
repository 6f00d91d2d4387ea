"""Saying that a rig goes on without one of its cameras."""

from loop_closure_ros.warning_log import WarningLog


def report_camera(warnings: WarningLog, view: int, optical_frame: str, problem: str) -> None:
    name = f"camera{view} ('{optical_frame}')" if optical_frame else f"camera{view}"
    warnings.report(f"without camera{view}", f"{name} {problem}; the rest of the rig goes on")
