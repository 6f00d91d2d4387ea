"""What a run saw and tried at each keyframe, kept small."""

from loop_closure_ros.consistency.gate import has_position
from loop_closure_ros.geometry.poses import Pose
from loop_closure_ros.geometry.similarity import rigid
from loop_closure_ros.places.stage import Prepared
from loop_closure_ros.records.edges import StepKind
from loop_closure_ros.records.keyframes import KeyframeId, Unit, View, ViewId
from loop_closure_ros.records.loops import Candidate, LoopCandidates, LoopConstraint, Verdict
from loop_closure_ros.tools.report.pictures import Album, drawn_inliers
from loop_closure_ros.tools.report.similarity import SimilarityMatrix
from loop_closure_ros.tools.report.subject import Attempt, ImagePair, ShownLoop

PASSED = "passed"
UNTESTED = "untested"


class SearchLog:
    def __init__(self) -> None:
        self.attempts: list[Attempt] = []
        self.steps: dict[KeyframeId, StepKind] = {}
        self.calibrated = False  # Whether any keyframe was.
        self.metric = False  # Likewise.
        self.album = Album()
        self.similarity = SimilarityMatrix()
        self._matches: dict[tuple[ViewId, ViewId], tuple[ImagePair, Pose | None]] = {}  # With the prior's pose.

    def close(self) -> None:
        self.album.close()

    def add(self, prepared: Prepared, candidates: LoopCandidates, verdict: Verdict) -> None:
        """Log one keyframe. This is an observer for the pipeline."""
        for images in prepared.keyframe.views:
            self.album.add(images.pose.view_id, images.image)
            self.calibrated |= images.camera is not None
        self.metric |= any(view.unit is not Unit.ARBITRARY for view in prepared.views)
        if prepared.tracked is not None and prepared.tracked.kind is not None:
            self.steps[verdict.query] = prepared.tracked.kind
        if prepared.similarity is not None:
            self.similarity.add_row(prepared.similarity)

        tested = {match.edge.source for match in verdict.matches} | {each.match for each in verdict.rejections}
        for candidate in candidates.candidates:
            query = candidates.query_of(candidate)
            self._add_outcome(query, candidate, verdict)
            if candidate.view.pose.id not in tested:
                tested.add(candidate.view.pose.id)  # A rig's further pairs of views count with the first.
                pair = ImagePair(query.pose.view_id, candidate.view.pose.view_id)
                self.attempts.append(Attempt(pair, candidate.similarity, UNTESTED))

    def _add_outcome(self, query: View, candidate: Candidate, verdict: Verdict) -> None:
        """A match that the consistency tests refused is among both the matches and the rejections."""
        stored = candidate.view.pose
        ends = query.pose.view_id, stored.view_id
        matches = (each for each in verdict.matches if _ends(each.constraint) == ends)
        rejections = (each for each in verdict.rejections if each.match == stored.id)
        match = next(matches, None)
        rejection = next((each for each in rejections if each.views == (query.pose.view, stored.view)), None)
        result = match or rejection
        if result is None:
            return
        pair = ImagePair(*ends, None if result.pixels is None else drawn_inliers(result.pixels, candidate.view, query))
        if match is not None:
            prior = candidate.prior
            T_predicted = rigid(prior.S_match_query) if prior is not None and has_position(prior) else None
            self._matches[ends] = pair, T_predicted
        if rejection is None:
            self.attempts.append(Attempt(pair, candidate.similarity, PASSED))
        else:
            self.attempts.append(Attempt(pair, candidate.similarity, rejection.reason, rejection.test))

    def shown(self, loop: LoopConstraint, retraction: str | None) -> ShownLoop:
        pair, T_predicted = self._matches[_ends(loop)]
        return ShownLoop(loop, pair, retraction, T_predicted)


def _ends(loop: LoopConstraint) -> tuple[ViewId, ViewId]:
    return loop.query.view_id, loop.match.view_id
