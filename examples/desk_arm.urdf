<?xml version="1.0"?>
<!-- A three-joint arm made of simple shapes, for trying `sim2wire new`. -->
<robot name="desk_arm">
  <link name="base">
    <collision><origin xyz="0 0 0.02"/><geometry><cylinder radius="0.04" length="0.04"/></geometry></collision>
  </link>
  <link name="turret">
    <collision><origin xyz="0 0 0.015"/><geometry><box size="0.04 0.04 0.03"/></geometry></collision>
  </link>
  <link name="upper_arm">
    <collision><origin xyz="0 0 0.09"/><geometry><box size="0.02 0.02 0.18"/></geometry></collision>
  </link>
  <link name="forearm">
    <collision><origin xyz="0.1 0 0"/><geometry><box size="0.2 0.02 0.02"/></geometry></collision>
  </link>
  <link name="tool"/>

  <joint name="pan" type="revolute">
    <parent link="base"/><child link="turret"/><origin xyz="0 0 0.04"/><axis xyz="0 0 1"/>
    <limit lower="-1.5" upper="1.5" effort="3" velocity="4"/>
  </joint>
  <joint name="shoulder" type="revolute">
    <parent link="turret"/><child link="upper_arm"/><origin xyz="0 0 0.03"/><axis xyz="0 1 0"/>
    <limit lower="-1" upper="1.3" effort="3" velocity="4"/>
  </joint>
  <joint name="elbow" type="revolute">
    <parent link="upper_arm"/><child link="forearm"/><origin xyz="0 0 0.18"/><axis xyz="0 1 0"/>
    <limit lower="-1.3" upper="1.1" effort="3" velocity="4"/>
  </joint>
  <joint name="tool" type="fixed">
    <parent link="forearm"/><child link="tool"/><origin xyz="0.2 0 0"/>
  </joint>
</robot>
