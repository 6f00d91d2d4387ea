# One measurement of the pose graph. On `edges`, one with the same ends and kind replaces an earlier one.

string ODOMETRY=odometry  # With the noise that has been learned.
string TRACKING=tracking  # From the images of two neighbouring keyframes.
string MERGED=merged      # What the edges of culled keyframes said.

KeyframeId start         # The old keyframe.
KeyframeId end           # The new keyframe.
string kind              # One of the above, or a LoopConstraint's kind.
string step              # Of odometry and tracking: confirmed, corrected, unverified or broken.
geometry_msgs/Pose pose  # The end's body frame in the start's, in metres, as in LoopConstraint.
float64[36] covariance   # As in LoopConstraint: x y z rx ry rz, in metres and radians.
float64 scale            # The end's unit of length in the start's. With one camera it drifts from 1.
float64 scale_variance   # Of the scale's logarithm. No unit.
