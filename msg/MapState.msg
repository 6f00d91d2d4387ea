# The place node's map, as a robot needs to know it before its first keyframe is judged.

int64 opening           # Changes whenever a map is opened: the wall clock then, in nanoseconds.
bool switched           # Whether a service opened it, so that every session has ended.
string path             # The map's file.
string frame            # The name of its frame.
bool read_only          # Whether robots only localise in it.
bool has_graph          # Whether a pose graph gives the robots' poses.
bool empty              # Whether it holds no keyframe, so that its frame will be the first robot's odometry's.
LastPose[] last_poses   # One for each robot that has been in it.
