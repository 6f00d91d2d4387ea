"""Rigid transforms, cameras and the odometry noise model."""
