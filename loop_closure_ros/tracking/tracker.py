"""Tracking one session: each keyframe against its predecessors."""

from collections import deque
from dataclasses import dataclass, field, replace

import numpy as np

from loop_closure_ros.features.matching import Matches
from loop_closure_ros.geometry.poses import Pose, angle, log
from loop_closure_ros.parameters.camera import OdometryParameters
from loop_closure_ros.records.edges import Edge, EdgeKind, StepKind
from loop_closure_ros.records.inputs import NANOSECONDS
from loop_closure_ros.records.keyframes import KeyframePose, Unit, View
from loop_closure_ros.tracking.covisibility import should_match, tracked_share, with_guessed_lens
from loop_closure_ros.tracking.depth_noise import DepthNoise
from loop_closure_ros.tracking.history import MAX_BLOCKED, History, Revision, at_odometry_scale, without_images
from loop_closure_ros.tracking.lens import Pair
from loop_closure_ros.tracking.odometry_noise import OdometryNoise
from loop_closure_ros.tracking.recency import Recency
from loop_closure_ros.tracking.scale import Scale
from loop_closure_ros.tracking.self_checks import SelfChecks
from loop_closure_ros.tracking.steps import ImageMotion, Judgement, Step, fused_motion, judge_step, step_edges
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

MAX_SLIP = 3  # Steps. If one camera disagrees with the odometry for longer, its own unit is the likelier culprit.
TYPICAL_RANGE = 3.0  # Metres. It stands in until inverse depths are known, and gives an arbitrary unit its metre.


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
        self.scene_range = TYPICAL_RANGE
        self._history = History(checks)
        self._recency = Recency()
        self._references: deque[Reference] = deque(maxlen=2)
        self._last_clear: Reference | None = None  # The last keyframe before the images lost track.
        self._last_with_odometry: KeyframePose | None = None
        self._metre = 1.0
        self._has_tracked = False  # Until then, nothing speaks against taking every point to stand still.
        self._corrected_in_a_row = 0

    @property
    def has_begun(self) -> bool:
        return bool(self._references)

    def track(self, view: View) -> Tracked:
        view = replace(view, pose=self._history.add(view.pose))
        view = self.depth_noise.widened(view)
        seen = self._as_seen(view)
        tracked = self._follow(seen) if self.has_begun else self._begin(seen)
        if view.pose.T_odom_body is not None:
            self._last_with_odometry = view.pose

        if view.camera is None or seen.camera is None:
            tracked.view = view
            tracked.deepened = None
        elif revision := self._history.review():
            self._revise(tracked, revision)
        if not self.checks.trusted:
            tracked.view = replace(tracked.view.with_inverse_depths(None), camera=None)
        if view.camera is None:  # A guessed lens gives only rotations.
            tracked.edges = [edge.rotation_only() if edge.kind is EdgeKind.TRACKING else edge for edge in tracked.edges]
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
        return with_guessed_lens(view)

    def _begin(self, view: View) -> Tracked:
        self._recency.restart(view.pose.id.number)
        self._references.append(Reference(view, np.ones(len(view.features), bool)))
        return Tracked(view)

    def _follow(self, view: View) -> Tracked:
        previous = self._references[-1]
        matches = match_neighbours(previous.view, view)
        self._recency.advance(previous.view, view, matches)
        tracked = self._witness(previous, view, matches)
        if tracked is None:
            return self._recover(previous, view, matches)
        if self._last_clear is not None:
            tracked.edges += self._edges_around(self._last_clear, tracked.view)
        return tracked

    def _recover(self, previous: Reference, view: View, matches: Matches) -> Tracked:
        """The predecessor shows no motion. Try the keyframe before it, and then the last clear view."""
        rotation = rough_rotation(previous.view, view, matches)
        most_matches = len(matches.a)
        self._last_clear = self._last_clear or previous
        earlier = [each for each in (self._references[0], self._last_clear) if each is not previous]
        for reference in earlier:
            matches = match_neighbours(reference.view, view)
            most_matches = max(most_matches, len(matches.a))
            tracked = self._witness(reference, view, matches)
            if tracked is not None:
                self._last_clear = None
                break
        else:
            tracked = Tracked(view)
            self._references.append(Reference(view, np.full(len(view.features), not self._has_tracked)))

        broken = most_matches < MIN_INLIERS and should_match(previous, view, self.scene_range)
        step = self._step(self._odometry_start(previous.view.pose, view.pose), view.pose)
        step = replace(step, broken=broken, rough_rotation=rotation)
        self._history.steps.append(step)
        judgement = judge_step(step, self.noise)
        tracked.kind = tracked.kind or judgement.kind
        tracked.edges = step_edges(step, self.noise, judgement) + tracked.edges
        return tracked

    def _edges_around(self, last_clear: Reference, view: View) -> list[Edge]:
        """If a view from before the images lost track is seen again, something only stood in the way."""
        step = self._step(last_clear.view.pose, view.pose)
        if step.newer.id.number - step.older.id.number > MAX_BLOCKED or not step.has_odometry or view.camera is None:
            self._last_clear = None
            return []
        visual = self._measure(last_clear, view, match_neighbours(last_clear.view, view), step)
        if visual is None:
            return []
        self._last_clear = None
        by_odometry = camera_motion(step.older, step.newer)
        image_motion, _ = self.scale.image_motion(visual, view, by_odometry, self.scene_range, self.checks.errors)
        step = replace(step, image_motion=image_motion)
        judgement = judge_step(step, self.noise)
        if judgement.kind is StepKind.UNVERIFIED:  # The odometry alone would vouch for a broken step on the way.
            return []
        self._history.steps.append(step)
        return step_edges(step, self.noise, judgement)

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
        image_motion, factor = self.scale.image_motion(visual, view, by_odometry, self.scene_range, self.checks.errors)
        step = replace(step, image_motion=image_motion)
        judgement = judge_step(step, self.noise)
        believed = judgement.kind is not StepKind.UNVERIFIED
        tracked = Tracked(view, judgement.kind)
        static = np.zeros(len(view.features), bool)
        if believed:
            self._has_tracked = True
            static[visual.matches.b[visual.consistent]] = True
            tracked.overlap = tracked_share(view, visual)
            unit = self._follow_scale(image_motion, view, judgement.kind, by_odometry)
            step = replace(step, image_motion=replace(image_motion, scale=unit), odometry_unit=self.scale.odometry_unit)
            visual = _at_fused_pose(visual, view, step, judgement, factor)
            self._take_depths(tracked, visual, factor, unit)
        self.depth_noise.learn(visual, view)

        seconds = max(view.pose.stamp - reference.view.pose.stamp, 1) / NANOSECONDS
        tracked.view = replace(tracked.view, velocity=log(image_motion.T_older_newer) / seconds)
        self._references.append(Reference(tracked.view, static))
        self._history.steps.append(step)
        tracked.edges = step_edges(step, self.noise, judgement)
        if step.has_odometry and believed:
            self.noise.learn(step.disagreement(self.noise.parameters))
        start = self._odometry_start(step.older, view.pose)
        if start is not step.older:
            tracked.edges += step_edges(self._step(start, view.pose), self.noise)
        return tracked

    def _follow_scale(self, image_motion: ImageMotion, view: View, kind: StepKind, by_odometry: Pose | None) -> float:
        """Return the new keyframe's unit, in the reference's. A slip must not change it."""
        self._corrected_in_a_row = self._corrected_in_a_row + 1 if kind is StepKind.CORRECTED else 0
        one_camera = view.unit is not Unit.SENSOR
        slipped = one_camera and 0 < self._corrected_in_a_row <= MAX_SLIP
        unit = self.scale.follow(image_motion, view, None if slipped else by_odometry)
        if one_camera and by_odometry is not None and self.scale.settled:
            self.noise.learn_scale(np.log(unit), image_motion.scale_variance)
        return unit

    def _measure(self, reference: Reference, view: View, matches: Matches, step: Step) -> VisualStep | None:
        if reference.view.camera is None or view.camera is None:
            return None
        guess = camera_motion(step.older, step.newer)
        if guess is not None:
            guess[:3, 3] *= step.odometry_unit
        return measure_step(reference, view, matches, guess)

    def _take_depths(self, tracked: Tracked, visual: VisualStep, factor: float, unit: float) -> None:
        motion = visual.motion
        older = visual.reference.view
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

    def _revise(self, tracked: Tracked, revision: Revision) -> None:
        """Give the recent keyframes the set-up that the self-checks found, and judge their steps again."""
        newest = tracked.view.pose.id
        tracked.invalidates_loops = revision.invalidates_loops
        if revision.mounts_changed:
            tracked.revised = [pose for pose in revision.poses.values() if pose.id != newest]
        tracked.edges = self._judged_again(revision, tracked.view.unit)
        tracked.view = replace(tracked.view, pose=revision.poses[newest])
        for index, reference in enumerate(self._references):
            view = replace(reference.view, pose=revision.poses[reference.view.pose.id])
            if revision.invalidates_loops and view.unit is not Unit.SENSOR:
                view = view.with_inverse_depths(None)
            self._references[index] = replace(reference, view=view)
        if revision.invalidates_loops:
            tracked.view = self._references[-1].view
            tracked.deepened = None

    def _judged_again(self, revision: Revision, unit: Unit) -> list[Edge]:
        steps = revision.steps
        if revision.invalidates_loops and (unit is not Unit.SENSOR or not self.checks.trusted):
            self.scale = Scale()
            self.noise = OdometryNoise(self.noise.parameters)
            steps = list(map(at_odometry_scale, steps))
        if not self.checks.trusted:
            steps = list(map(without_images, steps))
        elif self._history.is_early:
            steps = [replace(step, odometry_unit=self.scale.odometry_unit) for step in steps]
        witnessed = [step for step in steps if step.has_odometry and step.image_motion and step.image_motion.static]
        self.noise.relearn([step.disagreement(self.noise.parameters) for step in witnessed])
        self._history.steps.clear()
        self._history.steps.extend(steps)
        return [edge for step in steps for edge in step_edges(step, self.noise)]


def _at_fused_pose(visual: VisualStep, view: View, step: Step, judgement: Judgement, factor: float) -> VisualStep:
    """One camera triangulates with the help of odometry that it has confirmed."""
    if view.unit is Unit.SENSOR or not visual.has_parallax:
        return visual
    if judgement.kind is not StepKind.CONFIRMED or judgement.odometry_variances is None:
        return visual
    T_older_newer = fused_motion(step, judgement.odometry_variances)
    if T_older_newer is None:
        return visual
    T_older_newer[:3, 3] /= factor
    return at_pose(visual, view, T_older_newer)
