"""The pose graph's word on a robot's newest keyframe."""

from typing import TYPE_CHECKING

import numpy as np

from loop_closure_ros.records.localisation import Assessment, Correction

if TYPE_CHECKING:
    from loop_closure_ros.graph.stage import PoseGraphStage


def correction_of(graph: "PoseGraphStage", assessment: Assessment, with_covariance: bool = True) -> Correction:
    """The covariance costs a search of the whole graph."""
    keyframe = assessment.keyframe.id
    T_map_body = graph.pose(keyframe) if graph.anchored(keyframe.session_id) else None
    covariance = graph.covariance(keyframe) if with_covariance and T_map_body is not None else None
    return Correction(assessment, T_map_body, np.zeros((6, 6)) if covariance is None else covariance)
