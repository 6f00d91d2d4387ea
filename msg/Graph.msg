# The whole pose graph.

std_msgs/Header header  # The map frame, and the newest keyframe's stamp.
GraphNode[] nodes       # The corrected poses.
GraphEdge[] edges       # Odometry first, then the loops in use.
