cmake_minimum_required(VERSION 3.16)
project(loop_closure_ros)

find_package(ament_cmake REQUIRED)
find_package(ament_cmake_python REQUIRED)
find_package(builtin_interfaces REQUIRED)
find_package(geometry_msgs REQUIRED)
find_package(rosidl_default_generators REQUIRED)
find_package(std_msgs REQUIRED)

file(GLOB interfaces CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} msg/*.msg srv/*.srv)
rosidl_generate_interfaces(${PROJECT_NAME} ${interfaces} DEPENDENCIES builtin_interfaces geometry_msgs std_msgs)

# CMake refuses to export numpy's include folder when it lies in a .venv inside this package. No dependant needs it.
if(TARGET ${PROJECT_NAME}__rosidl_generator_py)
  set_property(TARGET ${PROJECT_NAME}__rosidl_generator_py PROPERTY INTERFACE_INCLUDE_DIRECTORIES "")
endif()

# rosidl owns the Python package, and the sources join it. `presets` is a link to config/, which is copied instead.
ament_get_python_install_dir(python_dir)
install(DIRECTORY ${PROJECT_NAME}/ DESTINATION ${python_dir}/${PROJECT_NAME}
  PATTERN __pycache__ EXCLUDE
  PATTERN "*.pyc" EXCLUDE
  PATTERN "*.nb?" EXCLUDE
  PATTERN presets EXCLUDE)
install(DIRECTORY config/ DESTINATION ${python_dir}/${PROJECT_NAME}/presets)
install(DIRECTORY config launch DESTINATION share/${PROJECT_NAME})
install(DIRECTORY scripts/ DESTINATION lib/${PROJECT_NAME} USE_SOURCE_PERMISSIONS)
install(PROGRAMS scripts/loop-closure DESTINATION bin)

ament_export_dependencies(rosidl_default_runtime)
ament_package()
