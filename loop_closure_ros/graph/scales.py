"""A map stores rigid poses. With those held, each keyframe's unit of length is a linear problem in its logarithm."""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import spsolve

from loop_closure_ros.geometry.poses import Array
from loop_closure_ros.geometry.similarity import MIN_SCALE_VARIANCE
from loop_closure_ros.records.edges import Edge, StepKind
from loop_closure_ros.records.keyframes import KeyframeId


def with_scales(
    poses: Mapping[KeyframeId, Array], edges: Sequence[Edge], gauges: Iterable[KeyframeId]
) -> dict[KeyframeId, Array]:
    """An edge measures the ratio of two units. A step also measures its source's, by how long it is in the map."""
    index = {node: number for number, node in enumerate(poses)}
    S_map_nodes = np.array(list(poses.values()))
    sources = np.array([index[edge.source] for edge in edges])
    targets = np.array([index[edge.target] for edge in edges])
    S_source_targets = np.array([edge.S_source_target for edge in edges])
    variances = np.array([edge.covariance.diagonal() for edge in edges])
    is_step = np.array([edge.step not in (None, StepKind.BROKEN) for edge in edges])

    measured = np.linalg.norm(S_source_targets[:, :3, 3], axis=1)
    found = np.linalg.norm(S_map_nodes[targets, :3, 3] - S_map_nodes[sources, :3, 3], axis=1)
    moves = is_step & (measured * found > 0)
    log_units = np.log(found[moves] / measured[moves])
    unit_weights = (measured * found / variances[:, :3].max(axis=1))[moves]
    own_weights = 1.0 + np.bincount(sources[moves], unit_weights, len(index))  # Where nothing tells, the unit is 1.
    own_weights[[index[gauge] for gauge in gauges]] += 1 / MIN_SCALE_VARIANCE

    identity = sparse.identity(len(index), format="csr")
    differences = identity[targets] - identity[sources]
    weighted = differences.T @ sparse.diags(1 / variances[:, 6])
    log_ratios = np.log(np.linalg.norm(S_source_targets[:, :3, 0], axis=1))
    information = weighted @ differences + sparse.diags(own_weights)
    evidence = weighted @ log_ratios + np.bincount(sources[moves], unit_weights * log_units, len(index))
    S_map_nodes[:, :3, :3] *= np.exp(spsolve(information.tocsc(), evidence))[:, None, None]
    return dict(zip(poses, S_map_nodes, strict=True))
