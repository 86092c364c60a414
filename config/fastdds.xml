<?xml version="1.0" encoding="UTF-8"?>
<!-- Fast DDS with room for clouds and images. Set it for the drivers as well as for the node:
     export FASTDDS_DEFAULT_PROFILES_FILE=/path/to/fastdds.xml
     On Jazzy the variable is FASTRTPS_DEFAULT_PROFILES_FILE. -->
<profiles xmlns="http://www.eprosima.com">
  <transport_descriptors>
    <transport_descriptor>
      <transport_id>shared_memory</transport_id>
      <type>SHM</type>
      <!-- maxMessageSize stays at 64 KiB: with more, Fast DDS 2.14 now and then truncates a large message. -->
      <segment_size>134217728</segment_size>
      <port_queue_capacity>4096</port_queue_capacity>
    </transport_descriptor>
    <!-- For sensors on another host. Linux caps these buffers at net.core.wmem_max and rmem_max. -->
    <transport_descriptor>
      <transport_id>udp</transport_id>
      <type>UDPv4</type>
      <sendBufferSize>33554432</sendBufferSize>
      <receiveBufferSize>33554432</receiveBufferSize>
    </transport_descriptor>
  </transport_descriptors>
  <participant profile_name="large_messages" is_default_profile="true">
    <rtps>
      <userTransports>
        <transport_id>shared_memory</transport_id>
        <transport_id>udp</transport_id>
      </userTransports>
      <useBuiltinTransports>false</useBuiltinTransports>
    </rtps>
  </participant>
</profiles>
