# For changing light, up to day against night. Needs the extra `learned`; see docs/learned.md.
/**:
  ros__parameters:
    features.fallback: edgepoint2
