<mujoco model="furuta">
  <compiler angle="radian"/>
  <option timestep="0.005" integrator="implicitfast">
    <flag contact="disable"/>
  </option>
  <visual>
    <headlight ambient="0.45 0.45 0.45"/>
  </visual>

  <worldbody>
    <light pos="0.3 -0.3 0.8" dir="-0.3 0.3 -0.8"/>
    <camera name="front" pos="0.42 -0.2 0.33" xyaxes="0.43 0.9 0 -0.29 0.14 0.95"/>
    <geom name="table" type="plane" size="2 2 0.01" rgba="0.85 0.85 0.82 1"/>
    <geom name="base" type="box" size="0.05 0.05 0.07" pos="0 0 0.07" rgba="0.2 0.22 0.26 1"/>

    <body name="arm" pos="0 0 0.155">
      <joint name="arm" axis="0 0 1" damping="1e-4"/>
      <!-- Most of the arm's mass is in its hub, so its inertia is a quarter of a uniform rod's. -->
      <inertial pos="0 0 0" mass="0.095" diaginertia="5.72e-5 5.72e-5 5.72e-5"/>
      <geom type="cylinder" size="0.016 0.015" rgba="0.55 0.57 0.6 1"/>
      <geom type="capsule" size="0.003" fromto="0 0 0 0.085 0 0" rgba="0.55 0.57 0.6 1"/>

      <body name="pendulum" pos="0.085 0 0">
        <joint name="pendulum" axis="1 0 0" damping="1e-5"/>
        <inertial pos="0 0 -0.0645" mass="0.024" diaginertia="3.33e-5 3.33e-5 3e-7"/>
        <geom type="capsule" size="0.005" fromto="0 0 0 0 0 -0.129" rgba="0.85 0.2 0.15 1"/>
      </body>
    </body>
  </worldbody>

  <actuator>
    <!-- A DC motor: torque = kt * (volts - km * speed) / R, with kt = km = 0.042 and R = 8.4 ohms.
         So the gain is kt / R, and the last bias parameter is -kt * km / R. -->
    <general name="motor" joint="arm" gainprm="0.005" biastype="affine" biasprm="0 0 -0.00021"/>
  </actuator>
</mujoco>
