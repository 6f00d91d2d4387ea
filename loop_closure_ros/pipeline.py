"""The four stages in one process: frames in, constraints out. Needs no ROS."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, closing, suppress
from dataclasses import replace
from functools import partial
from itertools import groupby
from typing import TYPE_CHECKING

import numpy as np

from loop_closure_ros.accounts import Accounts
from loop_closure_ros.errors import InputError
from loop_closure_ros.geometry.camera import Camera
from loop_closure_ros.geometry.poses import Array, Pose
from loop_closure_ros.intake.stage import CameraStage
from loop_closure_ros.overlap import ahead
from loop_closure_ros.parameters.config import Config
from loop_closure_ros.places.stage import PlaceStage, Prepared
from loop_closure_ros.recordings.arrays import events_from_arrays
from loop_closure_ros.records.inputs import Event, Frame, Pixels
from loop_closure_ros.records.keyframes import KeyframePose
from loop_closure_ros.records.loops import LoopCandidates, LoopConstraint, Retraction, Verdict
from loop_closure_ros.threads import limit_threads
from loop_closure_ros.verification.stage import VerificationStage

if TYPE_CHECKING:
    from loop_closure_ros.graph.stage import PoseGraphStage

KEYFRAMES_AHEAD = 4
EVENTS_AHEAD = 8

Observer = Callable[[Prepared, LoopCandidates, Verdict], None]


class Pipeline:
    """Feed it with `add` and then `finish`, or with `run`. `observer` hears of each keyframe once it is judged."""

    def __init__(self, config: Config | None = None, observer: Observer | None = None) -> None:
        self.config = config = config or Config()
        self.keyframes: list[KeyframePose] = []
        self.loops: list[LoopConstraint] = []  # As published, the retracted ones too.
        self.retracted: dict[str, str] = {}  # The reason, by constraint id.
        self._frames: list[KeyframePose] = []
        self._observer = observer
        with ExitStack() as resources:
            self.cpu = resources.enter_context(closing(Accounts()))
            with self.cpu("start-up"):
                limit_threads(config.threads)
                self.place = resources.enter_context(closing(PlaceStage(config)))
                self.camera = CameraStage(config, self.place.next_session(config.robot), self._frames.append)
                self.verification = VerificationStage(config)
                self.graph = self._restored_graph() if config.graph.enabled else None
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
        return [loop for prepared in self._prepare(events) for loop in self._judge(prepared)]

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
        with self.cpu("camera"):
            self.camera.finish()
        loops = [loop for prepared in self._ready() for loop in self._judge(prepared)]
        if self.graph is not None:
            with self.cpu("optimisation"):
                self._take_back(self.graph.finish())
                self.place.store_poses(self.graph.poses())
        return loops

    def run(self, events: Iterable[Event]) -> list[LoopConstraint]:
        """Process a whole recording. A second thread extracts features ahead of the search, and a third decodes."""
        threads, first = self.config.threads, len(self.loops)
        share_threads = partial(self._limit_threads, max(1, (threads - 1) // 2))  # Two threads call the libraries.
        events = self._read(iter(events))
        with ExitStack() as overlap:
            if threads > 1:
                share_threads()
                overlap.callback(self._limit_threads, threads)
                overlap.enter_context(self.cpu.overlapped())
            if threads > 2 and self.config.keyframes.keep_all:  # Otherwise, most frames are never decoded.
                events = overlap.enter_context(closing(ahead(map(self._decoded, events), EVENTS_AHEAD, share_threads)))
            keyframes = self._prepare(events)
            if threads > 1:
                keyframes = overlap.enter_context(closing(ahead(keyframes, KEYFRAMES_AHEAD, share_threads)))
            for prepared in keyframes:
                self._judge(prepared)
        self.finish()
        return self.loops[first:]

    def trajectory(self) -> tuple[list[int], list[Pose]]:
        """The stamp and the corrected `T_map_body` of every frame that has odometry."""
        poses: list[Pose] = []
        for route, group in groupby(self._frames, lambda frame: frame.id.route):
            stamps, odometry = map(np.array, zip(*((frame.stamp, frame.T_odom_body) for frame in group), strict=True))
            poses.extend(odometry if self.graph is None else self.graph.trajectory(route, stamps, odometry))
        return [frame.stamp for frame in self._frames], poses

    @property
    def counts(self) -> dict[str, Counter[str]]:
        stages = {"camera": self.camera, "place": self.place, "verification": self.verification, "graph": self.graph}
        return {name: stage.counts for name, stage in stages.items() if stage is not None}  # type: ignore[attr-defined]

    def _limit_threads(self, count: int) -> None:
        with self.cpu("start-up"):
            limit_threads(count)

    def _restored_graph(self) -> "PoseGraphStage":
        from loop_closure_ros.graph.stage import PoseGraphStage  # GTSAM takes long to load.

        graph = PoseGraphStage(self.config, keep_history=True)
        stored = self.place.map
        graph.restore(stored.poses(), stored.constraints(), stored.corrected())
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
            with self.cpu("camera"):
                self.camera.add(
                    replace(event, load=partial(self._decode, event)) if isinstance(event, Frame) else event
                )
            yield from self._ready()

    def _ready(self) -> Iterator[Prepared]:
        while True:
            with self.cpu("camera"):
                keyframe = self.camera.pop()
            if keyframe is None:
                return
            with self.cpu("extraction"):
                prepared = self.place.prepare(keyframe)
            yield prepared

    def _judge(self, prepared: Prepared) -> tuple[LoopConstraint, ...]:
        with self.cpu("search"):
            candidates = self.place.propose(prepared)
            self.place.store(prepared)
            with self.cpu("verification"):
                verdict = self.verification.verify(candidates)
            self.place.record(verdict)
        self.keyframes.append(prepared.view.pose)
        self.loops.extend(verdict.loops)
        if self.graph is not None:
            with self.cpu("optimisation"):
                self.graph.add_keyframe(prepared.view.pose)
                for loop in verdict.loops:
                    self.graph.add_loop(loop)
                self._take_back(self.graph.optimise())
        if self._observer is not None:
            with self.cpu("report"):
                self._observer(prepared, candidates, verdict)
        return verdict.loops

    def _take_back(self, retractions: Iterable[Retraction]) -> None:
        for retraction in retractions:
            self.retracted[retraction.constraint_id] = retraction.reason
            self.place.retract(retraction)
