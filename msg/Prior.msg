# Where the shortest way through the graph puts the query, seen from a candidate.

float64[16] similarity  # As in Edge, from the candidate to the query.
float64[49] covariance  # As in Edge.
float64 travelled       # The length of the way, in metres.
bool broken             # The way crosses a broken step, so it cannot rule a match out.
bool on_trial           # The way rests on a join that is not screened yet, so it lends no evidence.
