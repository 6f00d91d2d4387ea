"""Tracking one session: each keyframe against its predecessors."""

from collections import deque
from dataclasses import dataclass, field, replace

import numpy as np

from loop_closure_ros.features.coherence import distinct, normalised_keypoints, overlap, side
from loop_closure_ros.features.correspondences import image_similarity
from loop_closure_ros.features.matching import Matches
from loop_closure_ros.geometry.camera import Camera
from loop_closure_ros.geometry.poses import angle, distance, log
from loop_closure_ros.parameters.camera import OdometryParameters
from loop_closure_ros.records.edges import Edge, EdgeKind, StepKind
from loop_closure_ros.records.inputs import NANOSECONDS
from loop_closure_ros.records.keyframes import KeyframePose, Unit, View
from loop_closure_ros.tracking.depth_noise import DepthNoise
from loop_closure_ros.tracking.lens import Pair
from loop_closure_ros.tracking.odometry_noise import OdometryNoise
from loop_closure_ros.tracking.recency import Recency
from loop_closure_ros.tracking.scale import Scale
from loop_closure_ros.tracking.self_checks import MIN_STEPS, WRONG_MOUNT, SelfChecks
from loop_closure_ros.tracking.steps import Step, fused_motion, judge_step, should_overlap
from loop_closure_ros.tracking.visual_odometry import (
    MIN_INLIERS,
    PLENTY,
    Reference,
    VisualStep,
    at_pose,
    camera_motion,
    match_neighbours,
    measure_step,
    rough_rotation,
    updated_inverse_depths,
)

WINDOW = 128  # Steps that can be judged again.
CHECK_GROWTH = 1.5  # The self-checks run each time that the session has grown by this factor, or by WINDOW.
EARLY_STEPS = 32  # Up to here, the odometry's noise is learned so fast that each check revises the edges.
MAX_SLIP = 3  # Steps. If one camera disagrees with the odometry for longer, its own unit is the likelier culprit.
MAX_BLOCKED = 20  # Keyframes for which the last clear view is tried again.
TYPICAL_RANGE = 3.0  # Metres. It stands in until inverse depths are known, and gives an arbitrary unit its metre.
GUESSED_FOCAL = 0.8  # Of the image's longer side: a field of view of 64 degrees.
MOUNT_CHANGE = 0.01  # Radians or metres. Stored keyframes take a refined mount if it differs by more.


@dataclass
class Tracked:
    """What tracking made of one keyframe."""

    view: View  # With its inverse depths, and its real mount.
    kind: StepKind | None = None  # None for a session's first keyframe.
    edges: list[Edge] = field(default_factory=list)  # Those between earlier keyframes replace what they had.
    deepened: View | None = None  # An earlier keyframe, with further inverse depths.
    revised: list[KeyframePose] = field(default_factory=list)  # Earlier keyframes whose set-up proved wrong.
    invalidates_loops: bool = False  # That was so wrong that the session's loops are too.
    oldest_in_view: int = 0
    overlap: float = 1.0  # Share of the features that lie among those which the predecessor has too.


class Tracker:
    def __init__(self, parameters: OdometryParameters, checks: SelfChecks) -> None:
        self.checks = checks
        self.noise = OdometryNoise(parameters)
        self.scale = Scale()
        self.depth_noise = DepthNoise()
        self._recency = Recency()
        self._references: deque[Reference] = deque(maxlen=2)
        self._last_clear: Reference | None = None  # The last keyframe before the images lost track.
        self._given: deque[KeyframePose] = deque(maxlen=WINDOW + MAX_BLOCKED)  # As they came, with their mounts.
        self._steps: deque[Step] = deque(maxlen=WINDOW)
        self._last_with_odometry: KeyframePose | None = None
        self.scene_range = TYPICAL_RANGE
        self._metre = 1.0
        self._has_tracked = False  # Until then, nothing speaks against taking every point to stand still.
        self._corrected_in_a_row = 0
        self._count = 0
        self._next_check = MIN_STEPS

    @property
    def has_begun(self) -> bool:
        return bool(self._references)

    def track(self, view: View) -> Tracked:
        given = view.pose
        view = replace(view, pose=self.checks.mended(given, self._given))
        self._given.append(given)
        view = self.depth_noise.widened(view)
        seen = self._as_seen(view)
        if self._references:
            tracked = self._follow(seen)
        else:
            self._recency.restart(view.pose.id.number)
            self._references.append(Reference(seen, np.ones(len(seen.features), bool)))
            tracked = Tracked(seen)
        if view.pose.T_odom_body is not None:
            self._last_with_odometry = view.pose
        if view.camera is None or seen.camera is None:
            tracked.view = view
            tracked.deepened = None
        elif self._count >= self._next_check:
            self._check(tracked)
        if not self.checks.trusted:
            tracked.view = replace(tracked.view.with_inverse_depths(None), camera=None)
        tracked.edges = [self._as_meant(edge, view) for edge in tracked.edges]
        tracked.oldest_in_view = self._recency.oldest_in_view
        return tracked

    def findings(self) -> dict[str, str]:
        """A sentence for each fault of the set-up, by its subject."""
        findings = dict(self.checks.findings)
        if self.noise.parameters.metric and self.scale.settled and self.scale.odometry_unit != 1:
            findings["scale"] = (
                f"odometry reports {1 / self.scale.odometry_unit:.2f} times the motion that depth or stereo measures, "
                "and is rescaled; check the odometry's scale, the depth's unit and the stereo baseline"
            )
        return findings

    def _as_seen(self, view: View) -> View:
        """Without calibration and odometry, a guessed lens still shows how far the camera has turned."""
        if not self.checks.trusted:
            return replace(view, camera=None)
        if view.camera is not None or view.pose.T_odom_body is not None:
            return view
        width, height = view.size
        focal = GUESSED_FOCAL * max(width, height)
        return replace(view, camera=Camera(width, height, focal, focal, (width - 1) / 2, (height - 1) / 2))

    @staticmethod
    def _as_meant(edge: Edge, view: View) -> Edge:
        return edge.rotation_only() if view.camera is None and edge.kind is EdgeKind.TRACKING else edge

    def _follow(self, view: View) -> Tracked:
        """Try the predecessor, then the one before it, then the last clear view."""
        self._count += 1
        previous = self._references[-1]
        matches = match_neighbours(previous.view, view)
        self._note_view(previous.view, view, matches)
        tracked = self._witness(previous, view, matches)
        shared = len(matches.a)
        rough = None if tracked else rough_rotation(previous.view, view, matches)
        if tracked is not None:
            bypass = self._last_clear
            if bypass is not None and (extra := self._edges_around(bypass, tracked.view)):
                tracked.edges += extra
            return tracked

        self._last_clear = self._last_clear or previous
        for reference in [*list(self._references)[:-1], self._last_clear]:
            if tracked is None and reference is not previous:
                matches = match_neighbours(reference.view, view)
                shared = max(shared, len(matches.a))
                tracked = self._witness(reference, view, matches)
        if tracked is None:
            self._references.append(Reference(view, np.full(len(view.features), not self._has_tracked)))
            tracked = Tracked(view)
        else:
            self._last_clear = None
        step = self._step(self._odometry_start(previous.view.pose, view.pose), view.pose)
        step = replace(step, broken=shared < MIN_INLIERS and self._should_share(previous, view), rough_rotation=rough)
        self._steps.append(step)
        kind, edges = judge_step(step, self.noise)
        tracked.kind = tracked.kind or kind
        tracked.edges = edges + tracked.edges
        return tracked

    def _edges_around(self, last_clear: Reference, view: View) -> list[Edge]:
        """If a view from before the images lost track is seen again, something only stood in the way."""
        if view.pose.id.number - last_clear.view.pose.id.number > MAX_BLOCKED:
            self._last_clear = None
            return []
        step = self._step(last_clear.view.pose, view.pose)
        if not step.has_odometry or view.camera is None:
            self._last_clear = None
            return []
        matches = match_neighbours(last_clear.view, view)
        visual = self._measure(last_clear, view, matches, step)
        if visual is None:
            return []
        self._last_clear = None
        sighting, _ = self.scale.sighting(
            visual, view, camera_motion(step.older, step.newer), self.scene_range, self.checks.errors
        )
        step = replace(step, sighting=sighting)
        self._steps.append(step)
        return judge_step(step, self.noise)[1]

    def _witness(self, reference: Reference, view: View, matches: Matches) -> Tracked | None:
        """None if the images show no motion from the reference."""
        step = self._step(reference.view.pose, view.pose)
        visual = self._measure(reference, view, matches, step)
        if reference.view.camera == view.camera is not None and len(matches.a) >= PLENTY:
            turned = None if visual is None else angle(visual.motion.T_a_b)
            self.checks.note(Pair(reference.view, view, matches), turned)
        if visual is None:
            return None
        by_odometry = camera_motion(step.older, step.newer)
        sighting, factor = self.scale.sighting(visual, view, by_odometry, self.scene_range, self.checks.errors)
        step = replace(step, sighting=sighting)
        kind, edges = judge_step(step, self.noise) if step.has_odometry else (StepKind.CONFIRMED, [])
        static = np.zeros(len(view.features), bool)
        tracked = Tracked(view, kind)
        if kind is not StepKind.UNVERIFIED:
            self._has_tracked = True
            self._corrected_in_a_row = self._corrected_in_a_row + 1 if kind is StepKind.CORRECTED else 0
            slipped = 0 < self._corrected_in_a_row <= MAX_SLIP and view.unit is not Unit.SENSOR
            unit = self.scale.follow(sighting, view, None if slipped else by_odometry)
            step = replace(step, sighting=replace(sighting, scale=unit), odometry_unit=self.scale.odometry_unit)
            if step.has_odometry and view.unit is not Unit.SENSOR and self.scale.settled:
                self.noise.learn_scale(np.log(unit), sighting.scale_variance)
            static[visual.matches.b[visual.consistent]] = True
            keypoints = normalised_keypoints(view)
            tracked.overlap = overlap(keypoints, keypoints[visual.matches.b[visual.consistent]])
            triangulates = view.unit is not Unit.SENSOR and visual.has_parallax
            T_fused = fused_motion(step, edges) if triangulates and edges and kind is StepKind.CONFIRMED else None
            if T_fused is not None:
                T_fused[:3, 3] /= factor
                visual = at_pose(visual, view, T_fused)
            self._take_depths(tracked, visual, factor, unit)
        self.depth_noise.learn(visual, view)
        seconds = max(view.pose.stamp - reference.view.pose.stamp, 1) / NANOSECONDS
        tracked.view = replace(tracked.view, velocity=log(sighting.T_older_newer) / seconds)
        self._references.append(Reference(tracked.view, static))
        self._steps.append(step)
        tracked.kind, tracked.edges = judge_step(step, self.noise)
        if step.has_odometry and kind is not StepKind.UNVERIFIED:
            self.noise.learn(step.disagreement(self.noise.parameters))
        if (start := self._odometry_start(step.older, view.pose)) is not step.older:
            tracked.edges += judge_step(self._step(start, view.pose), self.noise)[1]
        return tracked

    def _measure(self, reference: Reference, view: View, matches: Matches, step: Step) -> VisualStep | None:
        if reference.view.camera is None or view.camera is None:
            return None
        guess = camera_motion(step.older, step.newer)
        if guess is not None:
            guess[:3, 3] *= step.odometry_unit
        return measure_step(reference, view, matches, guess)

    def _take_depths(self, tracked: Tracked, visual: VisualStep, factor: float, unit: float) -> None:
        motion, older = visual.motion, visual.reference.view
        if not visual.has_parallax:
            return
        depths = updated_inverse_depths(tracked.view, visual.matches.b, motion.inverse_depths_b, factor / unit)
        tracked.view = tracked.view.with_inverse_depths(depths)
        if older.unit is not Unit.SENSOR and tracked.view.unit is not Unit.SENSOR:
            older = older if visual.has_scale else older.with_inverse_depths(None)
            depths = updated_inverse_depths(older, visual.matches.a, motion.inverse_depths_a, factor)
            tracked.deepened = older.with_inverse_depths(depths)
        found = np.sort(motion.inverse_depths_b[motion.inliers, 0])
        if (middle := found[len(found) // 2]) > 0:
            self.scene_range = factor / unit / middle
            self._metre = self.scene_range / TYPICAL_RANGE if tracked.view.unit is Unit.ARBITRARY else 1.0

    def _step(self, older: KeyframePose, newer: KeyframePose) -> Step:
        return Step(older, newer, self.scene_range, self._metre, self.scale.odometry_unit)

    def _odometry_start(self, previous: KeyframePose, pose: KeyframePose) -> KeyframePose:
        """Odometry bridges the keyframes that came without it."""
        if previous.T_odom_body is None and pose.T_odom_body is not None:
            return self._last_with_odometry or previous
        return previous

    def _should_share(self, previous: Reference, view: View) -> bool:
        step = self._step(previous.view.pose, view.pose)
        motion = camera_motion(step.older, step.newer)
        if motion is None or not (previous.view.is_rich and view.is_rich):
            return False
        if view.camera is not None and previous.static.sum() < PLENTY:
            return False
        focal = GUESSED_FOCAL * max(view.size) if view.camera is None else view.camera.focal
        rich = min(distinct(normalised_keypoints(each)).sum() for each in (previous.view, view)) >= 2 * PLENTY
        return rich and should_overlap(motion, self.scene_range, 2 * np.arctan(side(view) / (2 * focal)))

    def _note_view(self, older: View, newer: View, matches: Matches) -> None:
        if len(matches.a) < MIN_INLIERS:
            self._recency.restart(newer.pose.id.number)
            return
        a = normalised_keypoints(older)[matches.a] - complex(*older.size) / (2 * side(older))
        b = normalised_keypoints(newer)[matches.b] - complex(*newer.size) / (2 * side(newer))
        self._recency.advance(newer.pose.id.number, *image_similarity(a, b))

    def _check(self, tracked: Tracked) -> None:
        """Run the self-checks, and judge the recent steps again with what they found."""
        self._next_check = min(round(CHECK_GROWTH * self._count), self._count + WINDOW)
        given = {pose.id: pose for pose in self._given}
        steps = [step for step in self._steps if step.older.id in given]
        was_trusted = self.checks.trusted
        self.checks.check([replace(step, older=given[step.older.id], newer=given[step.newer.id]) for step in steps])

        history = list(self._given)
        poses = {pose.id: self.checks.mended(pose, history[: max(index, 2)]) for index, pose in enumerate(history)}
        changes = [np.abs(poses[step.newer.id].T_body_camera - step.newer.T_body_camera).max() for step in steps]
        moved = max(changes, default=0)
        tracked.invalidates_loops = moved > WRONG_MOUNT or was_trusted != self.checks.trusted
        if moved > MOUNT_CHANGE or tracked.invalidates_loops:
            tracked.revised = [pose for pose in poses.values() if pose.id != tracked.view.pose.id]
        elif self._count > EARLY_STEPS:
            return
        self._rejudge(
            tracked, [replace(step, older=poses[step.older.id], newer=poses[step.newer.id]) for step in steps]
        )
        tracked.view = replace(tracked.view, pose=poses[tracked.view.pose.id])
        for index, reference in enumerate(self._references):
            view = replace(reference.view, pose=poses[reference.view.pose.id])
            if tracked.invalidates_loops and view.unit is not Unit.SENSOR:
                view = view.with_inverse_depths(None)
            self._references[index] = replace(reference, view=view)
        if tracked.invalidates_loops:
            tracked.view = self._references[-1].view
            tracked.deepened = None

    def _rejudge(self, tracked: Tracked, steps: list[Step]) -> None:
        if tracked.invalidates_loops and (tracked.view.unit is not Unit.SENSOR or not self.checks.trusted):
            self.scale = Scale()
            self.noise = OdometryNoise(self.noise.parameters)
            steps = list(map(_at_odometry_scale, steps))
        if not self.checks.trusted:
            steps = [
                replace(step, sighting=None, broken=False, rough_rotation=None, odometry_unit=1.0) for step in steps
            ]
        elif self._count <= EARLY_STEPS:
            steps = [replace(step, odometry_unit=self.scale.odometry_unit) for step in steps]
        witnessed = [step for step in steps if step.has_odometry and step.sighting and step.sighting.static]
        self.noise.relearn([step.disagreement(self.noise.parameters) for step in witnessed])
        self._steps = deque(steps, maxlen=WINDOW)
        tracked.edges = [edge for step in steps for edge in judge_step(step, self.noise)[1]]


def _at_odometry_scale(step: Step) -> Step:
    """One camera's unit has followed the odometry through a wrong set-up, so only the step's direction is kept."""
    motion = camera_motion(step.older, step.newer)
    if step.sighting is None or motion is None or not distance(step.sighting.T_older_newer):
        return step
    T_older_newer = step.sighting.T_older_newer.copy()
    T_older_newer[:3, 3] *= distance(motion) / distance(T_older_newer)
    return replace(step, sighting=replace(step.sighting, T_older_newer=T_older_newer, scale=1.0))
