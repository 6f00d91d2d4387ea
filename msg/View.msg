# All that geometry needs of a keyframe.

KeyframePose pose        # Which keyframe, when and where.
uint32 width             # Of its image, in pixels.
uint32 height            # Of its image, in pixels.
Calibration[<=1] camera  # Empty without a calibration.
Features features        # In that image.
