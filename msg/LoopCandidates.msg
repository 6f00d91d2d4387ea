# Everything that verification needs for one keyframe.

View query               # The new keyframe.
View[] others            # Its views from a rig's other cameras.
Candidate[] candidates   # In the order in which to try them.
float64[4] setup_errors  # Deviations of the mount (radians, metres), the focal length (a share) and the clock (seconds).
