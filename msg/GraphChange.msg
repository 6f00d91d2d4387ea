# What one keyframe, loop or retraction does to the pose graph. It is applied in this order.

KeyframePose[] keyframes  # New, or with another mount.
Edge[] edges              # New, or replacing the one of the same ends and kind.
Edge[] removed            # Only their ends and kind are set.
KeyframeId[] culled       # Each goes with its edges.
KeyframeId[] anchors      # For each of those, the keyframe that stands in for it.

int64 opening               # As in MapState: the map that it belongs to.
Assessment[<=1] assessment  # Of a keyframe whose changes are complete with this one.
