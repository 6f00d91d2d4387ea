# Everything that verification needs to judge one keyframe.

View query              # The new keyframe.
View[] neighbours       # Its predecessors.
Candidate[] candidates  # In the order in which to try them.
Verdict[] recent        # On the session's preceding keyframes, oldest first.
