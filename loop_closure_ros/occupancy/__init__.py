"""The occupancy grid, from the depth or stereo images that a map has stored."""
