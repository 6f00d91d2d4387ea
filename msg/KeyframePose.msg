# Which keyframe, when and where. On `keyframe_poses`, it says that the keyframe is stored.

KeyframeId id                   # Unique in the map.
int64 frame                     # Counts the camera's images from 0.
builtin_interfaces/Time stamp   # The image's stamp.
bool has_odometry               # Without odometry, body_frame is the optical frame.
geometry_msgs/Pose odom_pose    # body_frame in odom_frame at `stamp`, in metres. Unset without odometry.
geometry_msgs/Pose camera_pose  # The optical frame in body_frame, in metres.
uint8 view                      # Which camera of a rig that is, counted from 0.
string odom_frame               # The odometry's parent frame.
string body_frame               # The odometry's child frame.
