"""The cascade: learned features as a fallback, for the keyframes that the usual ones cannot place."""
