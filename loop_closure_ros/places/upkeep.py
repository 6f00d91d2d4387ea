"""Keeping the map and its index in step with what becomes of each keyframe: stored, tied in by loops, or culled."""

import logging
from collections import Counter
from collections.abc import Iterable, Sequence

from loop_closure_ros.consistency.judge import graph_edge
from loop_closure_ros.maps.culling import SCREENING_KEYFRAMES
from loop_closure_ros.maps.keeper import MapKeeper
from loop_closure_ros.maps.rows import loop_ends
from loop_closure_ros.places.retrieval import Retrieval
from loop_closure_ros.places.session import Session
from loop_closure_ros.records.edges import EdgeId, EdgeKind
from loop_closure_ros.records.keyframes import KeyframeId
from loop_closure_ros.records.loops import Match, Retraction
from loop_closure_ros.stopwatch import Stopwatch

logger = logging.getLogger(__name__)


class Upkeep:
    def __init__(self, keeper: MapKeeper, retrieval: Retrieval, cpu: Stopwatch, counts: Counter[str]) -> None:
        self._keeper = keeper
        self._map = keeper.file
        self._retrieval = retrieval
        self._cpu = cpu
        self._counts = counts

    def note_stored(self, session: Session, keyframe: KeyframeId) -> None:
        self._counts["stored"] += 1
        self._index(session.culling.stored(keyframe))

    def add_loops(self, loops: Sequence[Match]) -> None:
        self._counts["loops"] += len(loops)
        if loops:
            with self._cpu("store"):
                edges = filter(None, map(graph_edge, loops))
                self._keeper.add_loops([loop.constraint for loop in loops], edges)

    def cull(self, session: Session, query: KeyframeId, cover: Match | None) -> None:
        """Take the loop that could stand in for the newest keyframe, and drop the earlier ones that are redundant."""
        if query not in self._map or self._map.read_only:
            return
        self._index(session.culling.judged(query, cover, session.step_overlap))
        if not session.judge.runs.unscreened:
            self._drop_screened(session, query.number)

    def retract(self, retraction: Retraction, sessions: dict[str, Session]) -> bool:
        """Take a loop back, unless none of that id stands. `sessions` are the current ones, by robot."""
        ends = loop_ends(retraction.constraint_id)
        if len(ends) != 2:
            return False
        query, match = ends
        loop = EdgeId(match, query, EdgeKind.LOOP)
        session = sessions.get(query.robot)
        is_current = session is not None and loop in session.judge.runs
        if not is_current and (self._map.read_only or not self._map.holds_loop(query, match)):
            return False

        with self._cpu("store"):
            self._keeper.retract(retraction, loop)
        if session is not None:
            session.judge.retract(loop)
            session.monitor.note_retraction(loop)
            self._index(session.culling.spare(lambda cover: cover == loop))
        logger.info("retracted the loop %s: %s", retraction.constraint_id, retraction.reason)
        self._counts["retracted"] += 1
        return True

    def end(self, session: Session) -> None:
        """No further evidence will come, so each keyframe that waits is either dropped or indexed."""
        if not session.judge.is_in_doubt:
            self._drop_screened(session, session.newest + SCREENING_KEYFRAMES)
        self._index(session.culling.spare(lambda _: True))

    def _drop_screened(self, session: Session, newest: int) -> None:
        loops = session.culling.screened(newest)
        if loops:
            with self._cpu("store"):
                self._keeper.cull(loops)
        for loop in loops:
            session.judge.runs.forget(loop)
        self._counts["redundant"] += len(loops)

    def _index(self, keyframes: Iterable[KeyframeId]) -> None:
        """Make stored keyframes searchable."""
        for keyframe in keyframes:
            self._retrieval.add(keyframe)
            if self._retrieval.index.wants_training:
                with self._cpu("training"):
                    self._retrieval.index.train()
