# A RealSense D400 as an RGB-D camera. Start its driver with depth registered to colour:
#   ros2 launch realsense2_camera rs_launch.py align_depth.enable:=true enable_sync:=true
# The driver publishes the transforms below camera_link; your robot publishes base_link -> camera_link.
/**:
  ros__parameters:
    sensor: rgbd
    topics.image: /camera/camera/color/image_raw
    topics.depth: /camera/camera/aligned_depth_to_color/image_raw
