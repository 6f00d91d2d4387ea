# A selected moment with its images, from the camera node to the place node.

KeyframePose pose     # Which keyframe, when and where.
KeyframeView[] views  # One for each camera that has an image.

bool relocalize                              # Search the whole map for it, and answer on `relocalizations`.
geometry_msgs/PoseWithCovariance[<=1] guess  # From `initialpose`: the body frame in the map frame, in metres.
