"""What the keys of each tool's calibration file mean."""
