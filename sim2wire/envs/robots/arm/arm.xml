<mujoco model="arm">
  <compiler angle="radian"/>
  <option timestep="0.005" integrator="implicitfast"/>
  <visual>
    <headlight ambient="0.45 0.45 0.45"/>
  </visual>
  <default>
    <!-- On 12 V, an STS3215 has a stall torque of 2.9 N m and a no-load speed of 4.7 rad/s. -->
    <joint axis="0 1 0" damping="0.6" armature="0.028" frictionloss="0.05"/>
    <position kp="17" forcerange="-2.9 2.9"/>
    <geom type="capsule" size="0.011" mass="0.04" contype="0" conaffinity="0" rgba="0.95 0.65 0.1 1"/>
    <default class="servo">
      <geom type="box" size="0.018 0.02 0.016" mass="0.055" rgba="0.15 0.15 0.17 1"/>
    </default>
  </default>

  <worldbody>
    <light pos="0.5 -0.5 1.5" dir="-0.3 0.3 -1"/>
    <camera name="front" pos="0.5 -0.42 0.36" xyaxes="0.76 0.65 0 -0.26 0.3 0.92"/>
    <geom name="desk" type="plane" size="2 2 0.01" conaffinity="1" rgba="0.85 0.85 0.82 1"/>
    <geom name="base" type="cylinder" size="0.045 0.02" pos="0 0 0.02" rgba="0.2 0.22 0.26 1"/>
    <body name="target" mocap="true" pos="0.2 0 0.1">
      <geom type="sphere" size="0.02" rgba="0.1 0.7 0.3 0.45"/>
    </body>

    <body name="turret" pos="0 0 0.04">
      <joint name="pan" axis="0 0 1" range="-1.3 1.3"/>
      <geom class="servo" pos="0 0 0.02"/>
      <body name="upper_arm" pos="0 0 0.03">
        <joint name="shoulder" range="-0.8 1.3"/>
        <geom fromto="0 0 0 0 0 0.13"/>
        <geom class="servo" pos="0 0 0.13"/>
        <body name="forearm" pos="0 0 0.13">
          <joint name="elbow" range="-1.1 1.1"/>
          <geom fromto="0 0 0 0.13 0 0" contype="1"/>
          <geom class="servo" pos="0.13 0 0"/>
          <body name="hand" pos="0.13 0 0">
            <joint name="wrist" range="-1.1 1.1"/>
            <geom size="0.007" fromto="0 0 0 0.08 0 0" mass="0.03" contype="1" rgba="0.85 0.2 0.15 1"/>
            <site name="tip" pos="0.08 0 0" size="0.002"/>
          </body>
        </body>
      </body>
    </body>
  </worldbody>

  <actuator>
    <position name="pan" joint="pan"/>
    <position name="shoulder" joint="shoulder"/>
    <position name="elbow" joint="elbow"/>
    <position name="wrist" joint="wrist"/>
  </actuator>
</mujoco>
