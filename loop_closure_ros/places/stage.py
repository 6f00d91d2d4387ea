"""The place stage: all that happens to a keyframe beside the map, in the same order live and offline."""

import logging
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace

from loop_closure_ros.consistency.judge import Judge
from loop_closure_ros.features.extraction import Extractor
from loop_closure_ros.geometry.poses import Array, Pose
from loop_closure_ros.localisation.hints import Hints, distances_outside
from loop_closure_ros.localisation.monitor import Monitor
from loop_closure_ros.localisation.relocalisation import Placement, relocalise
from loop_closure_ros.maps.keeper import MapKeeper
from loop_closure_ros.maps.map_file import MapFile
from loop_closure_ros.maps.other_features import OtherFeatures
from loop_closure_ros.maps.placement import remember_graph_parameters
from loop_closure_ros.maps.views import view_with_depths
from loop_closure_ros.parameters.config import Config
from loop_closure_ros.places.backend import Backend
from loop_closure_ros.places.cascade.cascade import Cascade
from loop_closure_ros.places.index import PlaceIndex
from loop_closure_ros.places.proposal import candidates_of, proposals
from loop_closure_ros.places.registry import make_backend
from loop_closure_ros.places.retrieval import Retrieval
from loop_closure_ros.places.session import Session
from loop_closure_ros.places.upkeep import Upkeep
from loop_closure_ros.records.edges import GraphChange
from loop_closure_ros.records.keyframes import Keyframe, KeyframeId, SessionId, View
from loop_closure_ros.records.localisation import Assessment, Localisation, Region
from loop_closure_ros.records.loops import Decision, LoopCandidates, Retraction, Verdict
from loop_closure_ros.stopwatch import Stopwatch
from loop_closure_ros.tracking.rig import BLIND, RigTracked, RigTracker

NOT_OF_THE_INDEX = (
    "keyframes",
    "odometry",
    "rig",
    "features",
    "search",
    "verification",
    "graph",
    "link",
    "localization",
    "use_sim_time",
)

logger = logging.getLogger(__name__)


@dataclass
class Prepared:
    """A keyframe with its features, and what each step has found of it."""

    keyframe: Keyframe
    view: View
    tracked: RigTracked | None = None
    change: GraphChange = field(default_factory=GraphChange)
    described: tuple[Backend, list[Array]] | None = None  # Kept from searching to storing, unless the back end changes.
    similarity: Array | None = None  # To each searchable keyframe, once searched.
    searchable: Array | None = None  # Which slots those were.
    again: LoopCandidates | None = None  # With the fallback features, if it came to them.
    others: list[View] = field(default_factory=list)  # Those of `keyframe.others`.

    @property
    def views(self) -> list[View]:
        return [self.view, *self.others]


class PlaceStage:
    """For each keyframe: `prepare`, `track`, `propose`, `store`, perhaps `propose_again`, and `decide` on the verdict.

    `prepare` may run ahead on another thread. All other calls come one at a time.
    """

    def __init__(self, config: Config) -> None:
        self.config = config
        self.counts: Counter[str] = Counter()
        self.cpu = Stopwatch()
        self.findings: dict[tuple[str, str], str] = {}  # Of the self-checks, by robot and subject.
        self._extractor = Extractor(config)
        self._sessions: dict[str, Session] = {}
        self._hints = Hints()
        self._retractions: list[Retraction] = []
        fallback = Extractor(config.with_fallback) if config.with_fallback else None
        backend = make_backend(config)  # Before the map, so that a bad parameter leaves no file behind.
        self.map = MapFile(config.map.path, config.map.read_only)
        self._placement = Placement(self.map)
        try:
            self._keeper = MapKeeper(self.map, config.map.min_free_megabytes)
            if self.map.properties().get("features") != config.feature_kind:
                self.map.convert = OtherFeatures(self.map, self._extractor, self._keep_features).converted
            self._retrieval = Retrieval(PlaceIndex(backend, self.map))
            self._cascade = None
            if fallback is not None:
                stored = OtherFeatures(self.map, fallback, self._keep_features)
                self._cascade = Cascade(config, stored, self._retrieval)
            self._upkeep = Upkeep(self._keeper, self._retrieval, self.cpu, self.counts)
            if not self.map.read_only:
                remember_graph_parameters(self.map, config)
        except BaseException:
            self.map.close()
            raise

    @property
    def backend(self) -> Backend:
        return self._retrieval.index.backend

    @property
    def indexed(self) -> list[KeyframeId]:
        """The searchable keyframes, by slot."""
        return self._retrieval.index.keyframes

    @property
    def fault(self) -> str:
        """Why mapping has stopped, if it has."""
        return self._keeper.fault

    def configure(self, config: Config) -> None:
        """Another back end takes over every stored keyframe. If it cannot, nothing changes."""
        if replace(config, **{group: getattr(self.config, group) for group in NOT_OF_THE_INDEX}) != self.config:
            with self.cpu("training"):
                self._retrieval.index.adopt(make_backend(config))
        self._extractor.configure(config)
        if self._cascade is not None:
            self._cascade.configure(config)
        self.config = self.backend.config = config
        for session in self._sessions.values():
            session.judge.limits = config.verification
            session.tracker.configure(config.odometry)

    def is_current(self, session: SessionId) -> bool:
        """Whether the newest keyframe that this stage has had from the robot is of this session."""
        return any(each.id == session for each in self._sessions.values())

    def next_session(self, robot: str) -> int:
        return 1 + max((pose.id.session for pose in self.map.poses() if pose.id.robot == robot), default=-1)

    def prepare(self, keyframe: Keyframe) -> Prepared:
        """Extract the features."""
        view, *others = map(self._extractor.view, keyframe.views)
        return Prepared(keyframe, view, others=others)

    def track(self, prepared: Prepared) -> None:
        """Measure the step from the predecessor, and add the keyframe to the network."""
        session = self._session_of(prepared.view.pose.id)
        if prepared.view.pose.id.number and not session.tracker.has_begun:
            session.resume(self.map, [view.pose for view in prepared.views])
        lags = [images.lag for images in prepared.keyframe.views]
        tracked = prepared.tracked = session.tracker.track(prepared.views, lags)
        prepared.view, *prepared.others = (camera.view for camera in tracked.cameras)
        session.step_overlap = tracked.overlap
        edges = session.monitor.note_step(prepared.views, tracked.kind, tracked.edges)
        prepared.change = self._keeper.connect(prepared.view.pose, edges, tracked.revised)
        if tracked.kind is not None:
            self.counts[f"steps.{tracked.kind.value}"] += 1
        if tracked.invalidates_loops:
            runs = session.judge.runs
            self._take_back(runs.retractions(runs.all(), "it rests on a set-up that has proved wrong"))
        findings = session.tracker.findings()
        self._report_findings(session, findings)
        for robot, subject in list(self.findings):
            if robot == session.id[0] and subject.endswith(BLIND) and subject not in findings:
                del self.findings[robot, subject]

    def recall(self, keyframe: KeyframeId) -> Prepared:
        """A stored keyframe, ready for `propose`."""
        (descriptions,) = self.map.descriptions([keyframe])
        view_ids = [pose.view_id for pose in self.map.view_poses(keyframe)]
        view, *others = (view_with_depths(self.map, *each) for each in view_ids)
        images, *other_images = (self.map.keyframe(*each) for each in view_ids)
        images = replace(images, others=tuple(other_images))
        is_whole = self.backend.stored_rows is None
        return Prepared(images, view, described=(self.backend, descriptions) if is_whole else None, others=others)

    def propose(self, prepared: Prepared, among: Array | bool = True) -> LoopCandidates:
        """Search the index, and the graph around the predicted pose. `among` is a mask of the slots."""
        query = prepared.view.pose
        session = self._session_of(query.id)
        first_recent = query.id.number - self.config.search.skip_recent
        if prepared.tracked is not None:
            first_recent = min(first_recent, prepared.tracked.oldest_in_view)
        searchable = self._retrieval.searchable(query.id, first_recent) & among
        searchable = self._hints.narrow(query, searchable)
        poses = [view.pose for view in prepared.views]
        search = self._retrieval.index.search(poses, self._descriptions(prepared), searchable)
        prepared.similarity = search.similarity
        prepared.searchable = searchable

        count = self.config.search.candidates
        found = proposals(prepared.views, session, self._retrieval, search, searchable, count)
        session.has_odometry = query.T_odom_body is not None
        session.predicted = next((each.keyframe for each in found if each.predicted), None)
        candidates = candidates_of(found, self._retrieval.index.view)
        self.counts.update(keyframes=1, candidates=len(candidates))
        return LoopCandidates(prepared.view, candidates, session.tracker.errors, tuple(prepared.others))

    def propose_again(self, prepared: Prepared, first: LoopCandidates, verdict: Verdict) -> LoopCandidates | None:
        """Candidates with the fallback features, if those could change the verdict on the `first`."""
        if self._cascade is None or prepared.searchable is None:
            return None
        session = self._session_of(verdict.query)
        prepared.again = self._cascade.propose(prepared.keyframe, first, verdict, session, prepared.searchable)
        self.counts["fallbacks"] += prepared.again is not None
        return prepared.again

    def store(self, prepared: Prepared) -> None:
        """When this returns, the keyframe is on the disk and may be acknowledged."""
        keyframe = prepared.view.pose.id
        if not self._keeper.is_mapping or keyframe in self.map:
            return
        descriptions = self.backend.stored_parts(self._descriptions(prepared))
        deepened = [] if prepared.tracked is None else prepared.tracked.deepened
        with self.cpu("store"):
            self._keeper.store(prepared.keyframe, prepared.views, descriptions, prepared.change, deepened)
        self._upkeep.note_stored(self._session_of(keyframe), keyframe)

    def decide(self, verdict: Verdict) -> Decision:
        """Turn the matches that are consistent with all else into loops, and cull what those make redundant."""
        query = verdict.query
        session = self._session_of(query)
        decision = session.judge.decide(verdict, session.predicted)
        self._take_back(decision.retractions)
        session.monitor.note_decision(verdict, decision, session.predicted)
        if session.predicted is not None and session.has_odometry and not self.config.has_learned_features:
            session.light.note(matched=bool(verdict.matches))
            self._report_findings(session, session.light.findings())
        if decision.loops:
            self._hints.forget(query.robot)
        self._upkeep.add_loops(decision.loops)
        self.counts.update(f"rejected.{rejection.reason}" for rejection in decision.rejections)

        may_cull = decision.loops and not self.config.keyframes.keep_all
        self._upkeep.cull(session, query, decision.loops[-1] if may_cull else None)
        retractions = self._retractions
        self._retractions = []
        return replace(decision, retractions=tuple(retractions))

    def retract(self, retraction: Retraction) -> bool:
        """Take a loop back, unless none of that id stands."""
        return self._upkeep.retract(retraction, self._sessions)

    def assessment(self, robot: str) -> Assessment | None:
        """Whether the images bear out the robot's pose, up to the last keyframe that was decided."""
        return self._sessions[robot].monitor.assessment if robot in self._sessions else None

    def take_changes(self) -> list[GraphChange]:
        """What the pose graph has not been given yet."""
        return self._keeper.take_changes()

    def finish(self) -> None:
        """The input has ended, so no further evidence will come."""
        for session in self._sessions.values():
            self._upkeep.end(session)

    def store_poses(self, poses: Mapping[KeyframeId, Pose]) -> None:
        """Keep the pose graph's result, `T_map_body`, for relocalisation and export."""
        if not self.map.read_only:
            with self.cpu("store"):
                self.map.set_corrected(poses)

    def relocalise(self, prepared: Prepared, near: Region | None = None) -> Localisation | None:
        """Search the whole map for one keyframe, trusting no odometry. None if not found."""
        index = self._retrieval.index
        descriptions = self._descriptions(prepared)
        found = relocalise(prepared.views, descriptions, index, self._placement, self.config.verification, near)
        if found is None and self._cascade is not None:
            found = self._cascade.relocalise(prepared.keyframe, prepared.views, self._placement, near)
        self.counts["relocalised" if found else "not relocalised"] += 1
        return found

    def expect(self, robot: str, region: Region) -> None:
        """Search only around `region` for this robot's next few keyframes, or until one of them closes a loop."""
        self._hints.give(robot, distances_outside(region, self.indexed, self._placement.current().poses))
        if robot in self._sessions:
            self._sessions[robot].monitor.expect_elsewhere()

    def close(self) -> None:
        self.map.close()

    def _keep_features(self, view: View) -> None:
        if self._keeper.is_mapping:
            with self.cpu("store"):
                self.map.add_features(view.pose.view_id, view.features)

    def _session_of(self, keyframe: KeyframeId) -> Session:
        """A robot's next session has the same camera, so what the self-checks found carries over."""
        session = self._sessions.get(keyframe.robot)
        if session is None or session.id != keyframe.session_id:
            if session is not None:
                self._upkeep.end(session)
            tracker = RigTracker(self.config.odometry, {} if session is None else session.tracker.checks)
            judge = Judge(self._keeper.network, self.config.verification)
            monitor = Monitor(self.map.read_only)
            session = self._sessions[keyframe.robot] = Session(keyframe.session_id, tracker, judge, monitor)
        session.newest = keyframe.number
        return session

    def _take_back(self, retractions: Iterable[Retraction]) -> None:
        self._retractions += filter(self.retract, retractions)

    def _report_findings(self, session: Session, findings: Mapping[str, str]) -> None:
        robot = session.id[0]
        for subject, finding in findings.items():
            if (robot, subject) not in self.findings:
                logger.warning("%s", f"{robot}: {finding}" if robot else finding)
            self.findings[robot, subject] = finding

    def _descriptions(self, prepared: Prepared) -> list[Array]:
        backend = self.backend
        if prepared.described is None or prepared.described[0] is not backend:
            views = zip(prepared.keyframe.views, prepared.views, strict=True)
            prepared.described = backend, [backend.describe(images, view.features) for images, view in views]
        return prepared.described[1]
