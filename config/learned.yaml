# For changing light, up to day against night. Needs the extra `learned`; see docs/learned.md.
/**:
  ros__parameters:
    backend: dinov2
    features.type: aliked
