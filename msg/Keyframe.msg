# A selected frame at its working size, from the camera node to the place node.

KeyframePose pose                   # Which keyframe, when and where.
Raster image                        # Grey, not undistorted.
Calibration[<=1] camera             # Of `image`. Empty without a calibration.
Raster[<=1] depth                   # Registered to `image`, in metres. Empty unless the sensor is RGB-D.
Raster[<=1] right                   # The second image, grey. Empty unless the sensor is stereo.
Calibration[<=1] right_camera       # Of `right`.
geometry_msgs/Pose[<=1] right_pose  # The right optical frame in the left one, in metres.
Raster[] preceding                  # The frames just before, oldest first, for back ends that want them.

bool relocalize                              # Search the whole map for it, and answer on `relocalizations`.
geometry_msgs/PoseWithCovariance[<=1] guess  # From `initialpose`: the body frame in the map frame, in metres.
