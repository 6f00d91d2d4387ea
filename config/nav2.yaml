# The localiser under Nav2, in place of AMCL. See docs/nav2.md. Add map.path, and your camera's preset or topics.
/**:
  ros__parameters:
    map:
      read_only: true
    frames:
      map: map
    localization:
      transform_tolerance: 1.0  # As AMCL's.
