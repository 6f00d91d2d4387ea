"""The four stages in one process: frames in, constraints out. Needs no ROS."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, closing, suppress
from dataclasses import replace
from functools import partial
from itertools import groupby
from typing import TYPE_CHECKING

from loop_closure_ros.errors import InputError, ParameterError
from loop_closure_ros.geometry.camera import Camera
from loop_closure_ros.geometry.poses import Array, Pose
from loop_closure_ros.graph.trajectory import session_trajectory
from loop_closure_ros.intake.lookout import Lookout
from loop_closure_ros.intake.stage import CameraStage
from loop_closure_ros.localisation.guesses import ROUGH
from loop_closure_ros.localisation.offline import OfflineLocaliser
from loop_closure_ros.maps.placement import starting_poses
from loop_closure_ros.outputs.history import FrameLog, keyframe_spool, loop_spool
from loop_closure_ros.parameters.config import Config
from loop_closure_ros.places.cascade.merging import merged_candidates, merged_verdict
from loop_closure_ros.places.stage import PlaceStage, Prepared
from loop_closure_ros.prefetch import prefetched
from loop_closure_ros.profiler import Profiler
from loop_closure_ros.recordings.arrays import events_from_arrays
from loop_closure_ros.records.inputs import Event, Frame, Pixels
from loop_closure_ros.records.keyframes import KeyframeId, KeyframePose
from loop_closure_ros.records.localisation import Region, Status
from loop_closure_ros.records.loops import LoopCandidates, LoopConstraint, Verdict
from loop_closure_ros.threads import limit_threads
from loop_closure_ros.verification.stage import VerificationStage

if TYPE_CHECKING:
    from loop_closure_ros.graph.stage import PoseGraphStage

KEYFRAMES_AHEAD = 4
EVENTS_AHEAD = 8

Observer = Callable[[Prepared, LoopCandidates, Verdict], None]


class Pipeline:
    """Feed it with `add` and then `finish`, or with `run`. `observer` is called with each judged keyframe."""

    def __init__(self, config: Config | None = None, observer: Observer | None = None) -> None:
        self.config = config = config or Config()
        self.keyframes = keyframe_spool()
        self.loops = loop_spool()  # As published, the retracted ones too.
        self.retracted: dict[str, str] = {}  # The reason, by constraint id.
        self._frames = FrameLog()
        self._observer = observer
        with ExitStack() as resources:
            self.cpu = resources.enter_context(closing(Profiler()))
            with self.cpu("start-up"):
                limit_threads(config.threads)
                self.place = resources.enter_context(closing(PlaceStage(config)))
                lookout = Lookout(lambda: self._localiser.retry())
                self.camera = CameraStage(config, self.place.next_session(config.robot), self._frames.add, lookout)
                self.verification = VerificationStage(config.verification)
                self.graph = self._restored_graph() if config.graph.enabled else None
                self._localiser: OfflineLocaliser = OfflineLocaliser(config, self.camera, self.place, self.graph)
            self._charge_activities()
            self.cpu.included.append(self.place.cpu)
            self._resources = resources.pop_all()

    def __enter__(self) -> "Pipeline":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._resources.close()

    def add(self, *events: Event) -> list[LoopConstraint]:
        """Take images, odometry or transforms, and return the loops that they confirm."""
        return [loop for prepared in self._prepare(events) for loop in self._process(prepared)]

    def add_image(
        self,
        image: Array,
        seconds: float,
        camera: Camera | None = None,
        T_odom_camera: Pose | None = None,
        depth: Array | None = None,
    ) -> list[LoopConstraint]:
        """`add` for a grey or BGR image, with the odometry of its optical frame and its depth in metres."""
        return self.add(*events_from_arrays(image, seconds, camera, T_odom_camera, depth))

    def finish(self) -> list[LoopConstraint]:
        """Deal with the images that still wait for odometry, and let the pose graph converge."""
        self.camera.finish()
        loops = [loop for prepared in self._ready() for loop in self._process(prepared)]
        self._optimise(converge=True)
        self.place.finish()
        self._optimise()
        if self.graph is not None:
            self.place.store_poses(self.graph.poses())
        return loops

    def run(self, events: Iterable[Event]) -> list[LoopConstraint]:
        """Process a whole recording. A second thread extracts features ahead of the search, and a third decodes."""
        threads = self.config.threads
        first = len(self.loops)
        share_threads = partial(self._limit_threads, max(1, (threads - 1) // 2))  # Two threads call the libraries.
        events = self._read(iter(events))
        with ExitStack() as overlap:
            if threads > 1:
                share_threads()
                overlap.callback(self._limit_threads, threads)
                overlap.enter_context(self.cpu.overlapped())
            if threads > 2 and self.config.keyframes.keep_all:  # Otherwise, most frames are never decoded.
                events = overlap.enter_context(
                    closing(prefetched(map(self._decoded, events), EVENTS_AHEAD, share_threads))
                )
            keyframes = self._prepare(events)
            if threads > 1:
                keyframes = overlap.enter_context(closing(prefetched(keyframes, KEYFRAMES_AHEAD, share_threads)))
                overlap.enter_context(self._localiser.behind_the_camera())
            for prepared in keyframes:
                self._process(prepared)
        self.finish()
        return self.loops[first:]

    def status(self) -> Status:
        """Where the robot is at its newest odometry, and whether that can be trusted."""
        return self._localiser.status()

    def set_pose(self, T_map_body: Pose, covariance: Array = ROUGH) -> None:
        """Say where the robot is now. It holds at once, until the images refine or overrule it."""
        self._localiser.guess(Region(T_map_body, covariance))

    def trajectory(self) -> tuple[list[int], list[Pose]]:
        """The stamp and the corrected `T_map_body` of every frame that has odometry.

        A session without any gives the keyframes that tracking has placed, as poses of the optical frame.
        """
        frames = self._frames.by_session()
        keyframes = _by_session(self.keyframes)
        stamps: list[int] = []
        poses: list[Pose] = []
        for session in sorted(frames.keys() | keyframes.keys()):
            stamps_and_poses = session_trajectory(frames.get(session), keyframes.get(session, []), self.corrected)
            stamps += stamps_and_poses[0]
            poses += stamps_and_poses[1]
        return stamps, poses

    def corrected(self, keyframe: KeyframeId) -> Pose | None:
        """A keyframe's `T_map_body`, if the pose graph has one."""
        return None if self.graph is None else self.graph.pose(keyframe)

    @property
    def counts(self) -> dict[str, Counter[str]]:
        stages = {"camera": self.camera, "place": self.place, "verification": self.verification, "graph": self.graph}
        return {name: stage.counts for name, stage in stages.items() if stage is not None}  # type: ignore[attr-defined]

    def _limit_threads(self, count: int) -> None:
        with self.cpu("start-up"):
            limit_threads(count)

    def _restored_graph(self) -> "PoseGraphStage":
        from loop_closure_ros.graph.stage import PoseGraphStage  # GTSAM takes long to load.

        graph = PoseGraphStage(self.config.graph, keep_history=True)
        stored = self.place.map
        graph.restore(stored.graph(), starting_poses(stored), fixed=stored.read_only)
        return graph

    def _read(self, events: Iterator[Event]) -> Iterator[Event]:
        while True:
            with self.cpu("reading"):
                event = next(events, None)
            if event is None:
                return
            yield event

    def _decode(self, frame: Frame) -> Pixels:
        with self.cpu("decoding"):
            return frame.load()

    def _decoded(self, event: Event) -> Event:
        if isinstance(event, Frame):
            with suppress(InputError):  # The camera stage meets it again, and reports it.
                pixels = self._decode(event)
                return replace(event, load=lambda: pixels)
        return event

    def _prepare(self, events: Iterable[Event]) -> Iterator[Prepared]:
        for event in events:
            self.camera.add(replace(event, load=partial(self._decode, event)) if isinstance(event, Frame) else event)
            yield from self._ready()

    def _ready(self) -> Iterator[Prepared]:
        return map(self.place.prepare, iter(self.camera.pop, None))

    def _process(self, prepared: Prepared) -> list[LoopConstraint]:
        """All that follows selection and extraction."""
        self._localiser.follow(prepared.view.pose)
        self.place.track(prepared)
        candidates = self.place.propose(prepared)
        self.place.store(prepared)
        verdict = self.verification.verify(candidates)
        again = self.place.propose_again(prepared, candidates, verdict)
        if again is not None:
            verdict = merged_verdict(verdict, self.verification.verify(again))
            candidates = merged_candidates(candidates, again)
        decision = self.place.decide(verdict)
        self._optimise()
        self._localiser.correct()

        loops = [loop.constraint for loop in decision.loops]
        self.keyframes.append(prepared.view.pose)
        for loop in loops:
            self.loops.append(loop)
        self.retracted.update((each.constraint_id, each.reason) for each in decision.retractions)
        if self._observer is not None:
            self._observer(prepared, candidates, replace(verdict, rejections=verdict.rejections + decision.rejections))
        return loops

    def _optimise(self, converge: bool = False) -> None:
        changes = self.place.take_changes()
        if self.graph is None:
            return
        for change in changes:
            self.graph.apply(change)
        if self.graph.fault:
            raise ParameterError(self.graph.fault)
        self.graph.optimise()
        if converge:
            self.graph.converge()

    def _charge_activities(self) -> None:
        """Wrap each step in the profiler."""
        for owner, methods, activity in (
            (self.camera, ("add", "pop", "finish"), "camera"),
            (self.place, ("prepare",), "extraction"),
            (self.place, ("track",), "tracking"),
            (self.place, ("propose", "store"), "search"),
            (self.place, ("propose_again",), "extraction"),
            (self.verification, ("verify",), "verification"),
            (self.place, ("decide",), "verification"),
            (self, ("_optimise",), "optimisation"),
            (self, ("_observer",) if self._observer else (), "report"),
        ):
            for method in methods:
                setattr(owner, method, self.cpu.charged(activity, getattr(owner, method)))


def _by_session(poses: Iterable[KeyframePose]) -> dict[int, list[KeyframePose]]:
    return {session: list(group) for session, group in groupby(poses, lambda pose: pose.id.session)}
