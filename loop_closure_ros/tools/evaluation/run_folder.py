"""Every figure that the given truth allows, for the output folder of one run."""

import json
import logging
from pathlib import Path

from loop_closure_ros.errors import InputError
from loop_closure_ros.geometry.poses import Pose
from loop_closure_ros.recordings.files.tables import read_lines, read_text
from loop_closure_ros.recordings.files.trajectories import read_trajectory, seconds_text
from loop_closure_ros.tools.evaluation.detection import CurvePoint, detection_figures, precision_recall_curve
from loop_closure_ros.tools.evaluation.loop_matrix import read_loop_matrix
from loop_closure_ros.tools.evaluation.loops_file import LoopRow, read_keyframes, read_loops
from loop_closure_ros.tools.evaluation.trajectory_error import Stamped, poses_at, trajectory_error
from loop_closure_ros.tools.evaluation.true_poses import default_radius, pose_figures, truth_from_poses

logger = logging.getLogger(__name__)

LOOPS = "loops.csv"
KEYFRAMES = "keyframes.csv"
SUMMARY = "summary.json"
TRAJECTORY = "trajectory.txt"
READ = (LOOPS, KEYFRAMES, SUMMARY, TRAJECTORY)
MAX_SUMMARY_BYTES = 1 << 24


def evaluate(
    folder: Path, poses_file: Path | None = None, matrix_file: Path | None = None, radius: float | None = None
) -> tuple[dict[str, float], list[CurvePoint]]:
    """Return the figures and the precision-recall curve. Given both truths, the matrix judges which loops are right."""
    published = read_loops(folder / LOOPS)
    keyframes = read_keyframes(folder / KEYFRAMES)
    loops = [loop for loop in published if keyframes.get(loop.match) == loop.match_stamp]
    _warn_of_left_out(published, loops, "lead into the map of an earlier run")
    frames = _frame_count(folder / SUMMARY)
    figures = {}
    if matrix_file:
        truth = read_loop_matrix(matrix_file, frames).among(keyframes)
    if poses_file:
        stamped, poses = _true_poses(poses_file, keyframes, frames)
        covered = [loop for loop in loops if loop.query in poses and loop.match in poses]
        _warn_of_left_out(loops, covered, f"lie where {poses_file} has no pose")
        figures = pose_figures(covered, poses) | _trajectory_figures(folder / TRAJECTORY, stamped)
        if not matrix_file:
            figures["radius_m"] = radius or default_radius(poses)
            truth = truth_from_poses(poses, figures["radius_m"])
            loops = covered
    elif not matrix_file:
        raise InputError("there is nothing to score against; give true poses, a loop matrix or both")
    return detection_figures(loops, truth) | figures, precision_recall_curve(loops, truth)


def _true_poses(path: Path, keyframes: dict[int, int], frames: int) -> tuple[Stamped, dict[int, Pose]]:
    """The truth by stamp, and by frame for the keyframes that it covers."""
    stamps, rows = read_trajectory(path)
    if not keyframes:
        raise InputError("the run has no keyframe")
    if stamps is None:
        if len(rows) != frames:
            raise InputError(f"{path} has no stamps and {len(rows)} poses, but the run had {frames} frames")
        stamped = list(keyframes.values()), rows[list(keyframes)]
        return stamped, {frame: rows[frame] for frame in keyframes}
    found = poses_at((stamps, rows), list(keyframes.values()))
    poses = {frame: pose for frame, pose in zip(keyframes, found, strict=True) if pose is not None}
    if not poses:
        theirs = _time_span(stamps)
        ours = _time_span(list(keyframes.values()))
        raise InputError(f"{path} has no pose at any keyframe: its stamps run from {theirs}, the run's from {ours}")
    return (stamps, rows), poses


def _time_span(stamps: list[int]) -> str:
    return f"{seconds_text(min(stamps))} to {seconds_text(max(stamps))} s"


def _trajectory_figures(path: Path, truth: Stamped) -> dict[str, float]:
    """A run without odometry has no trajectory."""
    if not path.is_file() or all(text.startswith("#") for _, text in read_lines(path)):
        return {}
    stamps, poses = read_trajectory(path)
    return {"ate_m": trajectory_error((stamps or [], poses), truth)}


def _frame_count(summary: Path) -> int:
    try:
        return int(json.loads(read_text(summary, MAX_SUMMARY_BYTES))["frames"])
    except (ValueError, KeyError, TypeError) as error:
        raise InputError(f"{summary} is not the summary of a run") from error


def _warn_of_left_out(loops: list[LoopRow], kept: list[LoopRow], why: str) -> None:
    if len(kept) < len(loops):
        logger.warning("%d of %d loops %s, and are not judged", len(loops) - len(kept), len(loops), why)
