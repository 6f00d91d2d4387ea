"""The place stage: describe a keyframe, search the map, propose candidates, store it."""
