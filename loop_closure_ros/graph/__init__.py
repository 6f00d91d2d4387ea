"""The pose graph: optimising with GTSAM, and exports."""
