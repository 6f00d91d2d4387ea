"""Where a robot is in a map that is already there."""
