<mujoco model="balancer">
  <compiler angle="radian"/>
  <option timestep="0.005" integrator="implicitfast"/>
  <visual>
    <headlight ambient="0.45 0.45 0.45"/>
  </visual>
  <asset>
    <texture name="tiles" type="2d" builtin="checker" rgb1="0.87 0.87 0.84" rgb2="0.76 0.77 0.75" width="64" height="64"/>
    <material name="tiles" texture="tiles" texrepeat="4 4" texuniform="true"/>
  </asset>
  <default>
    <!-- Parts can collide with the floor, but not with each other. -->
    <geom contype="0" conaffinity="0"/>
    <default class="solid">
      <geom contype="1"/>
    </default>
    <default class="wheel">
      <!-- The armature is the inertia of the motor's rotor, as seen through its 30:1 gearbox. -->
      <joint axis="0 1 0" armature="2e-4" damping="3e-4"/>
      <geom type="ellipsoid" size="0.04 0.01 0.04" mass="0.04" contype="1" rgba="0.15 0.15 0.17 1"/>
    </default>
  </default>

  <worldbody>
    <light pos="0.5 -0.5 2" dir="-0.3 0.3 -1" directional="true" castshadow="false"/>
    <geom name="floor" type="plane" size="0 0 0.05" conaffinity="1" material="tiles"/>

    <body name="body" pos="0 0 0.04">
      <freejoint/>
      <camera name="follow" mode="trackcom" pos="0.3 -0.5 0.25" xyaxes="0.86 0.51 0 -0.15 0.25 0.96"/>
      <site name="imu" pos="0 0 0.02" size="0.004"/>
      <geom name="motors" type="cylinder" size="0.0125 0.065" zaxis="0 1 0" mass="0.19" rgba="0.55 0.57 0.6 1"/>
      <geom name="frame" type="box" size="0.02 0.06 0.05" pos="0 0 0.065" mass="0.2" rgba="0.2 0.45 0.75 1"/>
      <geom name="battery" class="solid" type="box" size="0.018 0.052 0.012" pos="0 0 0.127" mass="0.19" rgba="0.85 0.2 0.15 1"/>

      <body name="left" pos="0 0.08 0" childclass="wheel">
        <joint name="left"/>
        <geom/>
        <site type="box" size="0.03 0.0105 0.004" rgba="0.9 0.9 0.9 1"/>
      </body>
      <body name="right" pos="0 -0.08 0" childclass="wheel">
        <joint name="right"/>
        <geom/>
        <site type="box" size="0.03 0.0105 0.004" rgba="0.9 0.9 0.9 1"/>
      </body>
    </body>
  </worldbody>

  <actuator>
    <!-- On 12 V, each gearmotor has a stall torque of 0.36 N m and a no-load speed of 36 rad/s. -->
    <general name="left" joint="left" gainprm="0.03" biastype="affine" biasprm="0 0 -0.01"/>
    <general name="right" joint="right" gainprm="0.03" biastype="affine" biasprm="0 0 -0.01"/>
  </actuator>
</mujoco>
