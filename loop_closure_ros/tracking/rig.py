"""Tracking a rig: each camera by itself and at its own stamps, with one set of edges between the body poses."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import astuple, dataclass, replace
from typing import Any

import numpy as np

from loop_closure_ros.geometry.poses import IDENTITY, Pose, between, exp, inverse, log, propagated
from loop_closure_ros.geometry.similarity import adjoint, rigid
from loop_closure_ros.parameters.camera import OdometryParameters
from loop_closure_ros.records.edges import Edge, StepKind
from loop_closure_ros.records.keyframes import KeyframeId, KeyframePose, Lag, Unit, View
from loop_closure_ros.records.loops import SetupErrors
from loop_closure_ros.tracking.consensus import Testimony, consensus
from loop_closure_ros.tracking.history import MAX_BLOCKED, WINDOW
from loop_closure_ros.tracking.odometry_noise import OdometryNoise
from loop_closure_ros.tracking.self_checks import SelfChecks
from loop_closure_ros.tracking.steps import Step, step_edges
from loop_closure_ros.tracking.tracker import TYPICAL_RANGE, Tracked, Tracker

Ends = tuple[KeyframeId, KeyframeId]

REMEMBERED = 2 * (WINDOW + MAX_BLOCKED)  # Keyframes or steps: more than a tracker ever revises.
BLIND_KEYFRAMES = 8  # In a row that share nothing with the one before, while another camera keeps track.
BLIND = "blind"  # Ends the subject of that finding, which alone passes again.
NO_CAMERA = -1  # Testifies to a step that no camera has seen both ends of.


@dataclass
class RigTracked:
    """What tracking made of one keyframe."""

    cameras: list[Tracked]  # One for each view. Their own edges are not for the graph.
    kind: StepKind | None
    edges: list[Edge]

    @property
    def revised(self) -> list[KeyframePose]:
        return [pose for each in self.cameras for pose in each.revised]

    @property
    def deepened(self) -> list[View]:
        return [each.deepened for each in self.cameras if each.deepened is not None]

    @property
    def invalidates_loops(self) -> bool:
        return any(each.invalidates_loops for each in self.cameras)

    @property
    def oldest_in_view(self) -> int:
        return min(each.oldest_in_view for each in self.cameras)

    @property
    def overlap(self) -> float:
        return min(each.overlap for each in self.cameras)


class _Camera:
    """A tracker sees the body where it was at the stamps of its own images, so that its mount is a fixed one."""

    def __init__(self, tracker: Tracker) -> None:
        self.tracker = tracker
        self.newest = 0
        self.has_measured = False  # Its latest step.
        self.blind_for = 0  # Keyframes.
        self._given: dict[KeyframeId, tuple[KeyframePose, Pose]] = {}  # With `T_body_then`.

    def track(self, view: View, lag: Lag, T_guide_body: Pose | None, as_given: bool = False) -> Tracked:
        """`T_guide_body` stands in for the odometry. With `as_given`, it is the odometry, and there is no lag."""
        pose = view.pose
        self.newest = pose.id.number
        self._given[pose.id] = pose, lag.T_body_then
        _forget_oldest(self._given)
        if as_given:
            return self.tracker.track(view)
        then = replace(
            pose,
            stamp=pose.stamp + lag.nanoseconds,
            T_odom_body=None if T_guide_body is None else T_guide_body @ lag.T_body_then,
            T_body_camera=between(lag.T_body_then, pose.T_body_camera),
        )
        tracked = self.tracker.track(replace(view, pose=then))
        tracked.view = replace(tracked.view, pose=self._pose(tracked.view.pose))
        tracked.revised = list(map(self._pose, tracked.revised))
        tracked.edges = [self._edge(edge) for edge in tracked.edges if edge.source in self._given]
        return tracked

    def _pose(self, then: KeyframePose) -> KeyframePose:
        pose, T_body_then = self._given[then.id]
        return replace(pose, T_body_camera=T_body_then @ then.T_body_camera)

    def _edge(self, edge: Edge) -> Edge:
        _, T_source_then = self._given[edge.source]
        _, T_target_then = self._given[edge.target]
        if T_source_then is T_target_then is IDENTITY:
            return edge
        S_source_target = T_source_then @ edge.S_source_target @ inverse(T_target_then)
        covariance = propagated(adjoint(T_target_then), edge.covariance)
        return replace(edge, S_source_target=S_source_target, covariance=covariance)


class RigTracker:
    """Follows one session. One camera is a rig too, and its edges pass unchanged.

    All views of a keyframe must share one unit of length. So cameras without depth follow a guide: the odometry, at the
    scale that a camera with depth gives it, or without odometry the motion that the leading camera has measured.
    """

    def __init__(self, parameters: OdometryParameters, checks: dict[int, SelfChecks]) -> None:
        self.checks = checks  # By camera.
        self.scene_range = TYPICAL_RANGE
        self._parameters = parameters
        self._cameras: dict[int, _Camera] = {}
        self._testimonies: dict[Ends, dict[int, Testimony]] = {}
        self._previous: KeyframePose | None = None
        self._last_with_odometry: KeyframePose | None = None
        self._T_guide_body: Pose = IDENTITY  # At the last keyframe with odometry, or else at the previous one.
        self._odometry_unit = 1.0
        self._velocity = np.zeros(6)  # Of the body, per nanosecond.

    @property
    def has_begun(self) -> bool:
        return self._previous is not None

    @property
    def errors(self) -> SetupErrors:
        """Those of the worst camera."""
        errors = [astuple(each.errors) for each in self.checks.values()]
        return SetupErrors(*map(max, zip(*errors, strict=True)))

    def configure(self, parameters: OdometryParameters) -> None:
        self._parameters = parameters
        for camera in self._cameras.values():
            camera.tracker.noise.parameters = parameters

    def findings(self) -> dict[str, str]:
        """A sentence for each fault of the set-up, by its subject."""
        findings = {}
        for number, camera in self._cameras.items():
            for subject, finding in camera.tracker.findings().items():
                if number:
                    subject = f"camera{number} {subject}"
                    finding = f"camera{number}: {finding}"
                findings[subject] = finding
            if camera.blind_for >= BLIND_KEYFRAMES:
                findings[f"camera{number} {BLIND}"] = (
                    f"camera{number} sees nothing that can be tracked, so it is blocked, covered or in the dark; "
                    "the rest of the rig goes on"
                )
        return findings

    def track(self, views: Sequence[View], lags: Sequence[Lag]) -> RigTracked:
        pose = views[0].pose
        cameras = [self._camera(view.pose) for view in views]
        if len(self._cameras) == 1 and not self._testimonies and not lags[0].nanoseconds:
            alone = cameras[0].track(views[0], lags[0], pose.T_odom_body, as_given=True)
            tracked = RigTracked([alone], alone.kind, alone.edges)
            self.scene_range = cameras[0].tracker.scene_range
            self._T_guide_body = IDENTITY if pose.T_odom_body is None else pose.T_odom_body
        else:
            tracked = self._joined(pose, self._track_each(views, lags))
        self._previous = pose
        if pose.T_odom_body is not None:
            self._last_with_odometry = pose
        return tracked

    def _camera(self, pose: KeyframePose) -> _Camera:
        """One that has given no view for long starts afresh."""
        camera = self._cameras.get(pose.view)
        is_outdated = camera is not None and self._previous and self._previous.id.number - camera.newest > MAX_BLOCKED
        if camera is None or is_outdated:
            checks = self.checks.setdefault(pose.view, SelfChecks(pose.view))
            camera = self._cameras[pose.view] = _Camera(Tracker(self._parameters, checks))
        return camera

    def _track_each(self, views: Sequence[View], lags: Sequence[Lag]) -> list[Tracked]:
        """In the order of `views`. The leader is tracked first: one with depth, and one that has kept track."""

        def rank(index: int) -> tuple[bool, bool]:
            return views[index].unit is not Unit.SENSOR, not self._cameras[views[index].pose.view].has_measured

        pose = views[0].pose
        T_guide_body = self._guide_by_odometry(pose)
        found = {}
        for index in sorted(range(len(views)), key=rank):
            view, lag = views[index], lags[index]
            camera = self._cameras[view.pose.view]
            if pose.T_odom_body is None:
                view, lag = self._extrapolated(view, lag)
            is_guided = view.unit is not Unit.SENSOR and view.camera is not None
            tracked = found[index] = camera.track(view, lag, T_guide_body if is_guided else pose.T_odom_body)

            step = self._latest_step(pose, tracked.edges).measured
            camera.has_measured = step is not None
            if step is not None and view.unit is Unit.SENSOR:
                self._odometry_unit = camera.tracker.scale.odometry_unit
            if step is not None and T_guide_body is None and self._last_with_odometry is None:
                T_guide_body = self._T_guide_body @ rigid(step.S_source_target)
        if T_guide_body is not None:
            self._T_guide_body = T_guide_body
        return [found[index] for index in range(len(views))]

    def _guide_by_odometry(self, pose: KeyframePose) -> Pose | None:
        if pose.T_odom_body is None or self._last_with_odometry is None:
            return pose.T_odom_body
        return self._T_guide_body @ self._step(self._last_with_odometry, pose).by_odometry()

    def _extrapolated(self, view: View, lag: Lag) -> tuple[View, Lag]:
        """Without odometry, the body is taken to move on as in its last step."""
        T_body_then = exp(self._velocity * lag.nanoseconds)
        pose = replace(view.pose, T_body_camera=T_body_then @ view.pose.T_body_camera)
        return replace(view, pose=pose), Lag(lag.nanoseconds, T_body_then)

    def _joined(self, pose: KeyframePose, cameras: list[Tracked]) -> RigTracked:
        touched = self._begin_steps(pose)
        for tracked in cameras:
            by_ends = defaultdict(list)
            for edge in tracked.edges:
                by_ends[edge.source, edge.target].append(edge)
            for ends, edges in by_ends.items():
                if self._note(ends, tracked.view.pose.view, Testimony.of(edges), pose):
                    touched.append(ends)
        edges = [edge for ends in dict.fromkeys(touched) for edge in self._agreed(ends).edges]
        _forget_oldest(self._testimonies)

        self._note_blindness(pose, cameras)
        ranges = [self._cameras[each.view.pose.view].tracker.scene_range for each in cameras]
        self.scene_range = float(np.median(ranges))
        latest = self._latest_step(pose, edges)
        if latest.measured is not None and self._previous is not None:
            self._velocity = log(rigid(latest.measured.S_source_target)) / max(1, pose.stamp - self._previous.stamp)
        return RigTracked(cameras, latest.edges[0].step if latest.edges else None, edges)

    def _note_blindness(self, pose: KeyframePose, cameras: list[Tracked]) -> None:
        seeing = [each.oldest_in_view < pose.id.number for each in cameras]
        if any(seeing):
            for tracked, sees in zip(cameras, seeing, strict=True):
                camera = self._cameras[tracked.view.pose.view]
                camera.blind_for = 0 if sees else camera.blind_for + 1

    def _begin_steps(self, pose: KeyframePose) -> list[Ends]:
        """The step from the predecessor, and the odometry's across keyframes that came without it."""
        starts = [self._previous, None if pose.T_odom_body is None else self._last_with_odometry]
        steps = {(start.id, pose.id): self._step(start, pose) for start in starts if start is not None}
        for ends, step in steps.items():
            self._testimonies[ends] = {NO_CAMERA: Testimony.of(step_edges(step, OdometryNoise(self._parameters)))}
        return list(steps)

    def _note(self, ends: Ends, camera: int, testimony: Testimony, newest: KeyframePose) -> bool:
        """Whether it counts. A camera that has skipped keyframes adds a measured motion, but not the odometry again."""
        known = self._testimonies.get(ends, {})
        is_guide = newest.T_odom_body is None and self._last_with_odometry is None
        if is_guide or (NO_CAMERA not in known and testimony.measured is not None):
            testimony = testimony._replace(odometry=None)
        if not testimony.edges or (not known and testimony.measured is None):
            return False
        self._testimonies.setdefault(ends, known)[camera] = testimony
        return True

    def _agreed(self, ends: Ends) -> Testimony:
        known = self._testimonies[ends]
        return consensus([each for camera, each in known.items() if camera != NO_CAMERA] or [known[NO_CAMERA]])

    def _latest_step(self, pose: KeyframePose, edges: Sequence[Edge]) -> Testimony:
        ends = None if self._previous is None else (self._previous.id, pose.id)
        return Testimony.of([edge for edge in edges if (edge.source, edge.target) == ends])

    def _step(self, older: KeyframePose, newer: KeyframePose) -> Step:
        return Step(older, newer, self.scene_range, 1.0, self._odometry_unit)


def _forget_oldest(entries: dict[Any, Any]) -> None:
    while len(entries) > REMEMBERED:
        del entries[next(iter(entries))]
