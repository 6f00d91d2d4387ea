"""The ROS 2 nodes: the only code that imports rclpy. A node converts, calls its stage and publishes."""
