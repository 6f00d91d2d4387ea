# Names one keyframe among all robots and mapping sessions.

string robot    # The `robot` parameter, or else the camera node's namespace.
int64 session   # A stretch of unbroken odometry. Live, the wall clock at its start, in microseconds.
int64 number    # Counts the session's keyframes from 0.
