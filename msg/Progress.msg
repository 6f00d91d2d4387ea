# How far the camera node has got, so that a player can wait and no frame is dropped.

builtin_interfaces/Time image     # Stamp of the newest image taken in.
builtin_interfaces/Time odometry  # Stamp of the newest odometry taken in.
bool has_room                     # Whether another keyframe could be sent at once.
uint32 unacknowledged             # Keyframes sent but not yet stored.
