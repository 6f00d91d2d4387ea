"""Tracking: the images witness each step between keyframes, and check the set-up against the odometry."""
