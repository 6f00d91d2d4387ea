# Where a robot was last seen.

int64 opening                  # As in MapState: the map that this pose is in.
string robot                   # As in KeyframeId.
builtin_interfaces/Time stamp  # Of its odometry then.
geometry_msgs/Pose pose        # Its body frame in the map frame, in metres.
float64[36] covariance         # Of `pose`, along its own axes: x y z rx ry rz, in metres and radians.
