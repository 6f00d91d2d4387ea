# Poses that are new or may have moved, for the place node to store. One entry a keyframe, in flat arrays for speed.

string[] robots   # As in KeyframeId.
int64[] sessions  # As in KeyframeId.
int64[] numbers   # As in KeyframeId.
float64[] poses   # Row-major 4 x 4 matrices: the body frame in the map frame, in metres.
int64 opening     # As in MapState: the map that they belong to.
