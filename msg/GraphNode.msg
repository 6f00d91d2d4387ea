# One keyframe of the pose graph.

KeyframeId id                  # Which keyframe.
builtin_interfaces/Time stamp  # Its image's stamp.
geometry_msgs/Pose pose        # Its body frame in the graph's frame, in metres.
