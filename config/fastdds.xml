<?xml version="1.0" encoding="UTF-8"?>
<!--
  Fast DDS sends through 512 KiB of shared memory, which one image overflows. On a busy computer the rest of it is
  then sent again seconds later, or never. This profile adds a larger segment.

  Nodes that start together also miss each other's first announcements, and would then wait 3 s for the next.
-->
<profiles xmlns="http://www.eprosima.com">
  <transport_descriptors>
    <transport_descriptor>
      <transport_id>room_for_images</transport_id>
      <type>SHM</type>
      <segment_size>16777216</segment_size>
    </transport_descriptor>
  </transport_descriptors>
  <participant profile_name="loop_closure_ros" is_default_profile="true">
    <rtps>
      <userTransports>
        <transport_id>room_for_images</transport_id>
      </userTransports>
      <builtin>
        <discovery_config>
          <initialAnnouncements><count>20</count><period><nanosec>100000000</nanosec></period></initialAnnouncements>
        </discovery_config>
      </builtin>
    </rtps>
  </participant>
</profiles>
