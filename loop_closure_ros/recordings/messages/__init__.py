"""ROS messages, live or from a bag, and the topics that carry them."""
