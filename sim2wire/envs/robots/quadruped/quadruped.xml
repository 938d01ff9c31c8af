<mujoco model="quadruped">
  <compiler angle="radian"/>
  <option timestep="0.005" integrator="implicitfast"/>
  <visual>
    <headlight ambient="0.45 0.45 0.45"/>
  </visual>
  <asset>
    <texture name="tiles" type="2d" builtin="checker" rgb1="0.87 0.87 0.84" rgb2="0.76 0.77 0.75" width="64" height="64"/>
    <material name="tiles" texture="tiles" texrepeat="6 6" texuniform="true"/>
  </asset>
  <default>
    <!-- On 5 V, an XL330-M288 has a stall torque of 0.52 N m and a no-load speed of 10.8 rad/s. -->
    <joint axis="0 1 0" range="-0.9 0.9" damping="0.048" armature="0.002"/>
    <position kp="1.6" forcerange="-0.52 0.52"/>
    <!-- Only the feet and the trunk can collide with the floor. -->
    <geom contype="0" conaffinity="0" rgba="0.55 0.57 0.6 1"/>
    <default class="thigh">
      <geom type="capsule" size="0.008" fromto="0 0 0 -0.039 0 -0.046" mass="0.026"/>
    </default>
    <default class="shin">
      <geom type="capsule" size="0.005" fromto="0 0 0 0.039 0 -0.046" mass="0.008"/>
    </default>
    <default class="foot">
      <geom type="sphere" size="0.008" pos="0.039 0 -0.046" mass="0.003" contype="1" rgba="0.15 0.15 0.17 1"/>
      <site pos="0.039 0 -0.046" size="0.002"/>
    </default>
  </default>

  <worldbody>
    <light pos="0.5 -0.5 2" dir="-0.3 0.3 -1" directional="true" castshadow="false"/>
    <geom name="floor" type="plane" size="0 0 0.05" conaffinity="1" material="tiles"/>

    <body name="trunk" pos="0 0 0.1">
      <freejoint/>
      <camera name="follow" mode="trackcom" pos="0.22 -0.38 0.17" xyaxes="0.86 0.51 0 -0.19 0.32 0.93"/>
      <site name="imu" size="0.004"/>
      <geom type="box" size="0.09 0.04 0.017" mass="0.36" contype="1" rgba="0.2 0.45 0.75 1"/>
      <geom type="box" size="0.008 0.025 0.008" pos="0.094 0 0.008" mass="0.005" rgba="0.85 0.2 0.15 1"/>

      <body name="front_left_thigh" pos="0.075 0.052 0">
        <joint name="front_left_hip"/>
        <geom class="thigh"/>
        <body name="front_left_shin" pos="-0.039 0 -0.046">
          <joint name="front_left_knee"/>
          <geom class="shin"/>
          <geom class="foot"/>
          <site class="foot" name="front_left_foot"/>
        </body>
      </body>

      <body name="front_right_thigh" pos="0.075 -0.052 0">
        <joint name="front_right_hip"/>
        <geom class="thigh"/>
        <body name="front_right_shin" pos="-0.039 0 -0.046">
          <joint name="front_right_knee"/>
          <geom class="shin"/>
          <geom class="foot"/>
          <site class="foot" name="front_right_foot"/>
        </body>
      </body>

      <body name="rear_left_thigh" pos="-0.075 0.052 0">
        <joint name="rear_left_hip"/>
        <geom class="thigh"/>
        <body name="rear_left_shin" pos="-0.039 0 -0.046">
          <joint name="rear_left_knee"/>
          <geom class="shin"/>
          <geom class="foot"/>
          <site class="foot" name="rear_left_foot"/>
        </body>
      </body>

      <body name="rear_right_thigh" pos="-0.075 -0.052 0">
        <joint name="rear_right_hip"/>
        <geom class="thigh"/>
        <body name="rear_right_shin" pos="-0.039 0 -0.046">
          <joint name="rear_right_knee"/>
          <geom class="shin"/>
          <geom class="foot"/>
          <site class="foot" name="rear_right_foot"/>
        </body>
      </body>
    </body>
  </worldbody>

  <actuator>
    <position name="front_left_hip" joint="front_left_hip"/>
    <position name="front_left_knee" joint="front_left_knee"/>
    <position name="front_right_hip" joint="front_right_hip"/>
    <position name="front_right_knee" joint="front_right_knee"/>
    <position name="rear_left_hip" joint="rear_left_hip"/>
    <position name="rear_left_knee" joint="rear_left_knee"/>
    <position name="rear_right_hip" joint="rear_right_hip"/>
    <position name="rear_right_knee" joint="rear_right_knee"/>
  </actuator>
</mujoco>
