# The pose graph's result for one robot's newest keyframe. That robot's camera node repeats it on /tf.

std_msgs/Header header        # The map frame, and the keyframe's stamp.
KeyframeId keyframe           # The correction holds for this robot and session.
string odom_frame             # The odometry's parent frame.
geometry_msgs/Pose odom_pose  # odom_frame in the map frame, in metres.
bool joined                   # False if the session is not in the map's frame, so that no correction holds.
