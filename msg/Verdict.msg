# What verification made of one keyframe's candidates.

KeyframeId query          # The keyframe that was judged.
LoopConstraint[] matches  # Passed geometry, whether confirmed yet or not.
LoopConstraint[] loops    # Confirmed now; may include earlier keyframes' matches.
Rejection[] rejections    # The candidates that failed.
