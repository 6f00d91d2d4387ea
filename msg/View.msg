# All that geometry needs of a keyframe.

KeyframePose pose        # Which keyframe, when and where.
uint32 width             # Of its image, in pixels.
uint32 height            # Of its image, in pixels.
Calibration[<=1] camera  # Empty without a calibration.
Features features        # In that image.
string unit              # Where the inverse depths' unit comes from: sensor, odometry or arbitrary.
float64[6] velocity      # Of the camera in its own frame, in metres and radians a second.
