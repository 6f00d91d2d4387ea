# What the images have said about a session's pose, up to one keyframe.

KeyframePose keyframe                      # That keyframe.
string state                               # As in LocalizationStatus.
builtin_interfaces/Time[<=1] confirmed_at  # The stamp of the last keyframe that they confirmed.
float64 metres                             # From there to this keyframe, by the odometry.
