"""The pose graph: screening loops, optimising with GTSAM, and exports."""
