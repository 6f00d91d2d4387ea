# A plain USB camera. Give its driver a calibration and the name of the optical frame:
#   ros2 run usb_cam usb_cam_node_exe --ros-args -p camera_info_url:=file:///PATH/camera.yaml -p frame_id:=camera_optical
# Your robot publishes base_link -> camera_optical.
/**:
  ros__parameters:
    sensor: mono
    topics.image: /image_raw
