# One measurement of the pose graph, from the old keyframe to the new.

string ODOMETRY=odometry

KeyframeId start         # The old keyframe.
KeyframeId end           # The new keyframe.
string kind              # ODOMETRY, or a LoopConstraint's kind.
geometry_msgs/Pose pose  # The end's body frame in the start's, in metres, as in LoopConstraint.
float64[36] covariance   # As in LoopConstraint: x y z rx ry rz, in metres and radians.
