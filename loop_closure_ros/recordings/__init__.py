"""Everything that reads input: folders, videos, bags, ROS messages, calibration and trajectory files."""
