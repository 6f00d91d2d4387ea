"""Folders of images, videos, and the calibration and trajectory files beside them."""
