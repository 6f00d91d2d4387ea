# A candidate that fits the geometry of two views. The place node decides whether it is a loop.

LoopConstraint constraint  # As it would be published.
Edge edge                  # For the gate and the graph.
float64[4] evidence        # The inliers' score, the chance score, the shortfall of coverage, and the overlap. No unit.
float64 scene_range        # Median distance to the matched points, in metres; NaN without a full pose.
Prior[<=1] prior           # The candidate's.
