"""Records to ROS messages and back."""
