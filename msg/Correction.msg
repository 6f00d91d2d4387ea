# The pose graph's result for one robot's newest keyframe. That robot's camera node carries it on by odometry.

string map_frame               # The name of the map's frame.
Assessment assessment          # The keyframe, and what the images say.
geometry_msgs/Pose[<=1] pose   # Its body frame in the map frame, in metres. Empty if its session is not joined to the map.
float64[36] covariance         # Of `pose`, along its own axes: x y z rx ry rz, in metres and radians.
