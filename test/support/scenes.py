"""Running simulated scenes through the pipeline, and judging its loops by the exact poses."""

import os
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy.stats import chi2

from loop_closure_ros.geometry.lenses import unit
from loop_closure_ros.geometry.poses import UNMEASURED, angle, between, distance, log
from loop_closure_ros.parameters.config import Config
from loop_closure_ros.parameters.declare import changed
from loop_closure_ros.pipeline import Pipeline
from loop_closure_ros.records.inputs import Frame
from loop_closure_ros.records.loops import Kind
from loop_closure_ros.simulation.recording import (
    BODY_FRAME,
    CAMERA,
    OPTICAL_FRAME,
    RECTIFIED,
    UNRECTIFIED,
    Scenario,
    Simulation,
    simulate,
)
from loop_closure_ros.simulation.routes import laps
from loop_closure_ros.tools.evaluation.trajectory_error import trajectory_error

SMALL = CAMERA.resized(320, 240)
LAP, REVISITS = 56, 16
SENSORS = {
    "mono": {},
    "rgbd": {"depth": True},
    "stereo": {"T_camera_right": RECTIFIED},
    "unrectified": {"T_camera_right": UNRECTIFIED},
}
SHARED_VIEW = 0.1  # A loop is false if less of either image than this is visible in the other.
CONFIDENTLY_WRONG = chi2.ppf(1 - 1e-9, 6)  # Squared Mahalanobis distance, about 53.


def small(seed=0, **changes):
    """A lap of the hall and REVISITS frames more, in small images that are all far enough apart to be keyframes."""
    seed += int(os.environ.get("SCENE_SEED", 0))  # To see that no test passes by luck.
    settings = {"route": laps((LAP + REVISITS) / LAP, LAP), "camera": SMALL, "rate": 2}
    return simulate(Scenario(**settings | changes), seed)


def with_frames(simulation, change):
    """The events, with each frame replaced by `change(index, frame)`."""
    index_of = {stamp: index for index, stamp in enumerate(simulation.stamps)}
    return (
        change(index_of[event.stamp], event) if isinstance(event, Frame) else event for event in simulation.events()
    )


def with_pixels(simulation, change):
    """The events, with each frame's pixels replaced by `change(index, pixels)`."""

    def load(index):
        return change(index, simulation.pixels(index))

    return with_frames(simulation, lambda index, frame: replace(frame, load=partial(load, index)))


def spliced(first, second, index):
    """The events of one simulation up to a frame, and from there those of another along the same route."""
    pairs = zip(first.events(), second.events(), strict=True)
    return (early if early.stamp < first.stamps[index] else late for early, late in pairs)


def run(simulation, events=None, observer=None, **parameters):
    with Pipeline(changed(Config(), parameters), observer) as pipeline:
        pipeline.run(simulation.events() if events is None else events)
    return Outcome(simulation, pipeline)


@dataclass
class Outcome:
    simulation: Simulation
    pipeline: Pipeline

    @property
    def loops(self):
        return self.pipeline.loops

    @property
    def metric(self):
        return [loop for loop in self.loops if loop.kind is Kind.METRIC]

    @property
    def standing(self):
        return [loop for loop in self.loops if loop.id not in self.pipeline.retracted]

    def misplaced(self):
        """The loops that stand although their pose is a metre off, or that are far apart and share no view."""

        def is_false(loop):
            if loop.kind is Kind.METRIC:
                return distance(between(loop.T_match_query, self.true_pose(loop))) > 1
            return self.shared_view(loop) < SHARED_VIEW and distance(self.true_pose(loop)) > 1

        return [self.describe(loop) for loop in filter(is_false, self.standing)]

    def true_pose(self, loop):
        """Between the frames that the loop names: base_link, or the optical frame where there is no odometry."""
        to_named = {BODY_FRAME: np.eye(4), OPTICAL_FRAME: self.simulation.scenario.T_body_camera}
        ends = loop.match, loop.query
        return between(*(self.simulation.truth[end.frame] @ to_named[end.body_frame] for end in ends))

    def error(self, loop):
        """The truth as a perturbation of the loop's pose. A direction is compared with the true direction."""
        true = self.true_pose(loop)
        if loop.kind is Kind.DIRECTION:
            lever = loop.query.T_body_camera[:3, 3]
            baseline = true[:3, :3] @ lever + true[:3, 3] - lever
            true[:3, 3] = distance(loop.T_match_query) * baseline / max(np.linalg.norm(baseline), 1e-9)
        return log(between(loop.T_match_query, true))

    def mahalanobis(self, loop):
        """Squared."""
        return self.error(loop) @ np.linalg.solve(loop.covariance, self.error(loop))

    def shared_view(self, loop):
        """The larger share of one image's pixels that the other camera sees too."""
        scenario, camera = self.simulation.scenario, self.simulation.scenario.camera.resized(64, 48)
        poses = [self.simulation.truth[end.frame] @ scenario.T_body_camera for end in (loop.query, loop.match)]
        depths = [scenario.scene.render(camera, pose)[1] for pose in poses]
        rays = camera.rays(np.mgrid[:48, :64][::-1].reshape(2, -1).T)
        shares = []
        for here, there in ((0, 1), (1, 0)):
            T_there_here = between(poses[there], poses[here])
            ranges = depths[here].ravel() / camera.depth_per_range(rays)
            points = rays * ranges[:, None] @ T_there_here[:3, :3].T + T_there_here[:3, 3]
            x, y = np.rint(camera.project(points)).T
            inside = (x >= 0) & (x < 64) & (y >= 0) & (y < 48)
            seen = depths[there][y[inside].astype(int), x[inside].astype(int)]
            expected = np.linalg.norm(points, axis=1) * camera.depth_per_range(unit(points))
            shares.append(np.isclose(seen, expected[inside], rtol=0.1).sum() / len(points))
        return max(shares)

    def trajectory_errors(self):
        """Of the odometry, and of the corrected trajectory."""
        truth = self.simulation.stamps, self.simulation.truth
        estimates = (self.simulation.stamps, self.simulation.odometry), self.pipeline.trajectory()
        return [trajectory_error(estimate, truth) for estimate in estimates]

    def describe(self, loop):
        error, true = self.error(loop), self.true_pose(loop)
        return (
            f"{loop.kind.value} {loop.query.frame}-{loop.match.frame}, {loop.inliers} inliers, "
            f"{distance(true):.2f} m and {np.degrees(angle(true)):.0f} deg apart, "
            f"off by {np.linalg.norm(error[:3]):.3f} and {np.degrees(np.linalg.norm(error[3:])):.2f} deg, "
            f"chi2 {self.mahalanobis(loop):.0f}"
        )

    def assert_nothing_wrong(self):
        """No false loop, and no pose that its covariance does not own up to."""
        false = [self.describe(loop) for loop in self.loops if self.shared_view(loop) < SHARED_VIEW]
        assert not false, f"false loops: {false}"
        wrong = [self.describe(loop) for loop in self.loops if self.mahalanobis(loop) > CONFIDENTLY_WRONG]
        assert not wrong, f"{len(wrong)} of {len(self.loops)} poses are confidently wrong: {wrong}"
        assert all(np.diag(loop.covariance).min() == UNMEASURED for loop in self.loops if loop.kind is Kind.PLACE)

    def assert_closes(self, revisits=range(LAP, LAP + REVISITS), share=0.7, kind=Kind.METRIC, metres=0.1, degrees=1):
        """Nothing is wrong, that share of the revisits has a loop of the kind, and typical errors are small."""
        self.assert_nothing_wrong()
        closed = {loop.query.frame for loop in self.standing if loop.kind is kind}
        assert len(closed.intersection(revisits)) >= share * len(revisits), self.pipeline.counts
        if kind is Kind.METRIC:
            errors = np.array([self.error(loop) for loop in self.metric])
            assert np.median(np.linalg.norm(errors[:, :3], axis=1)) < metres
            assert np.degrees(np.median(np.linalg.norm(errors[:, 3:], axis=1))) < degrees
