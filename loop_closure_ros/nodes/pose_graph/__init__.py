"""The pose graph node."""
