"""Turning local descriptors into words."""
