# Most of the build parses the same C++ headers once for each message. `make setup` includes this file to parse them
# once for each library. It relies on the pinned generators, so a build on a distribution leaves it out.

function(build_messages_quickly)
  set(library ${PROJECT_NAME}__rosidl_typesupport)
  set_target_properties(${library}_c ${library}_cpp ${library}_fastrtps_c ${library}_fastrtps_cpp
    PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
  # These sources use one another's templates, and so cannot be joined.
  target_precompile_headers(${library}_introspection_cpp
    PRIVATE <algorithm> <array> <memory> <stdexcept> <string> <vector>)
endfunction()

cmake_language(DEFER CALL build_messages_quickly)
