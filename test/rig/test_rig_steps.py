"""Who is believed where a rig's cameras disagree about a step."""

import numpy as np
import pytest

from loop_closure_ros.geometry.poses import make_pose
from loop_closure_ros.records.edges import Edge, EdgeKind, StepKind
from loop_closure_ros.records.keyframes import KeyframeId
from loop_closure_ros.tracking import consensus

ENDS = KeyframeId("", 0, 0), KeyframeId("", 0, 1)


def camera(kind, metres=None, sigma=0.01):
    """The odometry always says one metre."""

    def edge(edge_kind, ahead):
        return Edge(*ENDS, edge_kind, make_pose(np.eye(3), (ahead, 0, 0)), sigma**2 * np.eye(7), kind)

    return consensus.Testimony(edge(EdgeKind.ODOMETRY, 1), None if metres is None else edge(EdgeKind.TRACKING, metres))


CONFIRMING = camera(StepKind.CONFIRMED, 1.0)
CORRECTING = camera(StepKind.CORRECTED, 0.2)


@pytest.mark.parametrize(
    ("cameras", "kind", "metres"),
    [
        ([camera(StepKind.CORRECTED, 0.2, 0.001), CONFIRMING], StepKind.CONFIRMED, 1.0),
        ([CONFIRMING, CORRECTING, camera(StepKind.CORRECTED, 0.22)], StepKind.CORRECTED, 0.21),
        ([camera(StepKind.CONFIRMED, 1.0, 0.5), CORRECTING], StepKind.CORRECTED, 0.2),
        ([camera(StepKind.BROKEN), CONFIRMING], StepKind.CONFIRMED, 1.0),
    ],
    ids=["a lorry", "a slip and a lorry", "a slip and a vague camera", "a sudden cover"],
)
def test_the_largest_group_that_agrees_wins(cameras, kind, metres):
    odometry, tracking = consensus.consensus(cameras)
    assert odometry.step is tracking.step is kind
    assert tracking.S_source_target[0, 3] == pytest.approx(metres, abs=0.002)


def test_a_blocked_camera_does_not_hide_that_the_robot_was_carried():
    agreed = consensus.consensus([camera(StepKind.UNVERIFIED), camera(StepKind.BROKEN)])
    assert [edge.step for edge in agreed.edges] == [StepKind.BROKEN]
