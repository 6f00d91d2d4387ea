# What one camera gives a keyframe, at its working size.

KeyframePose pose                   # With this camera's number and mount.
Raster image                        # Grey, not undistorted.
Calibration[<=1] camera             # Of `image`. Empty without a calibration.
Raster[<=1] depth                   # Registered to `image`, in metres. Empty unless the sensor is RGB-D.
Raster[<=1] right                   # The second image, grey. Empty unless the sensor is stereo.
Calibration[<=1] right_camera       # Of `right`.
geometry_msgs/Pose[<=1] right_pose  # The right optical frame in the left one, in metres.
Raster[] preceding                  # The frames just before, oldest first, for back ends that want them.
int64 lag                           # Nanoseconds from the keyframe's stamp to this image's.
geometry_msgs/Pose lag_motion       # The body's motion in that time, in metres. `pose.camera_pose` includes it.
