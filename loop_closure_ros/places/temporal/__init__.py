"""Filters that follow a back end's scores from one keyframe to the next."""
