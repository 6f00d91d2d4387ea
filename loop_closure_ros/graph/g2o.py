"""The graph as a g2o file."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np

from loop_closure_ros.geometry.poses import Array, Pose, to_row
from loop_closure_ros.graph.stage import PoseGraphStage
from loop_closure_ros.records.keyframes import KeyframeId

UPPER = np.triu_indices(6)


def write_g2o(path: Path, stage: PoseGraphStage, stored: Mapping[KeyframeId, Pose] | None = None) -> None:
    """Write the corrected poses, numbered from 0 in the order of `stage.keyframes()`, and every edge.

    Information matrices are for `x y z` and a rotation vector in radians, which is how GTSAM's `readG2o` takes them.
    g2o itself measures half the angle: for it, double their last three rows and columns. Poses in `stored` stand
    in for the stage's own.
    """
    poses = {keyframe: (stored or {}).get(keyframe, pose) for keyframe, pose in stage.poses().items()}
    vertices = {keyframe: vertex for vertex, keyframe in enumerate(poses)}
    with path.open("w", encoding="utf-8") as file:
        for keyframe, pose in poses.items():
            file.write(f"VERTEX_SE3:QUAT {vertices[keyframe]} {_text(to_row(pose))}\n")
        for edge in stage.edges():
            T_source_target, covariance = stage.in_map_unit(edge)
            values = np.append(to_row(T_source_target), np.linalg.inv(covariance)[UPPER])
            file.write(f"EDGE_SE3:QUAT {vertices[edge.source]} {vertices[edge.target]} {_text(values)}\n")


def _text(values: Array) -> str:
    return " ".join(map(repr, values.tolist()))
