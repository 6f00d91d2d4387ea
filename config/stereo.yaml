# A calibrated stereo pair, under the names that stereo_image_proc expects of a driver.
# The images need not be rectified. The baseline comes from the right camera's CameraInfo, or else from TF.
/**:
  ros__parameters:
    sensor: stereo
    topics.image: /stereo/left/image_raw
    topics.right_image: /stereo/right/image_raw
