"""A track of matches that agree, and the log-likelihood ratio that they add up to.

This is a sequential probability ratio test (Wald, 1945): the same place, against a look-alike or a moved thing.
All constants are shares of `verification.min_score`, the ratio that confirms a loop.
"""

from dataclasses import dataclass, field

from loop_closure_ros.consistency.gate import coincidence
from loop_closure_ros.consistency.runs import Run
from loop_closure_ros.parameters.verification import VerificationParameters
from loop_closure_ros.records.loops import Match

MOST_CARRIED = 2.0  # How far a good past excuses a poor present.
MISS_COST = 0.15  # For each keyframe without a match, and for a view that is mostly hidden.
PARTIAL_LIMIT = 0.35  # What partial views can add up to: a thing that has moved explains them as well as the place.
MIN_CONTRIBUTION = 0.3  # For an earlier match to be published with the one that confirms it.
MOSTLY_HIDDEN = 0.6  # Share of the needed coverage.
NEVER_DECISIVE = 0.25  # The same. Weak features in bare areas leave up to 0.15 missing even in a true match.


@dataclass(eq=False)
class Track:
    last: Match
    log_odds: float = 0.0
    run: Run | None = None  # Its loops, once it has closed one.
    refusals: int = 0  # Its latest matches, in a row, that the gate refused.
    pending: list[Match] = field(default_factory=list)  # They count, and wait for a later match to confirm them.

    @property
    def confirmed(self) -> bool:
        return self.run is not None

    def is_borne_out_by(self, match: Match) -> bool:
        """Whether the match comes soon enough to speak for those that wait."""
        return match.edge.target.number <= self.last.edge.target.number + 2

    def carried(self, match: Match, limits: VerificationParameters) -> float:
        """The evidence that is left of this track when `match` comes."""
        misses = match.edge.target.number - self.last.edge.target.number - 1
        return max(0.0, min(self.log_odds, MOST_CARRIED * limits.min_score) - misses * MISS_COST * limits.min_score)


def is_decisive(match: Match, limits: VerificationParameters) -> bool:
    """Whether one match is a loop by itself."""
    return coincidence(match) == 1 or decisive_score(match) >= limits.instant_score


def decisive_score(match: Match) -> float:
    """The more of the view is missing, the less the score counts."""
    return match.evidence.score * (1 - match.evidence.shortfall / NEVER_DECISIVE)


def weigh(match: Match, track: Track | None, limits: VerificationParameters) -> tuple[float, str | None]:
    """The track's log odds with this match, and why that is no loop yet, if so."""
    enough = limits.min_score
    evidence = match.evidence
    witness = coincidence(match)
    decisive = is_decisive(match, limits)
    carried = track.carried(match, limits) if track else 0.0
    gain = evidence.score - evidence.chance + witness * enough / 2

    if evidence.shortfall and not witness and not decisive:
        hidden = evidence.shortfall > MOSTLY_HIDDEN
        if carried < enough and (hidden or track is None or not track.confirmed):
            ceiling = max(carried, PARTIAL_LIMIT * enough)
            return min(carried + gain, ceiling), "partial_view"
        if hidden:
            gain = -MISS_COST * enough

    total = carried + gain
    same_image = track is not None and track.last.edge.source == match.edge.source
    if same_image and not witness and gain > 0:  # The same old image is no new witness.
        total = max(carried, gain)
    if decisive:
        return max(total, enough), None
    if carried and total >= enough:
        return total, None
    return total, "unconfirmed"
