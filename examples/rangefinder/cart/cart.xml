<mujoco model="cart">
  <option timestep="0.005"/>
  <worldbody>
    <light pos="0 0 2"/>
    <geom name="wall" type="box" pos="0.61 0 0.1" size="0.01 0.2 0.1"/>
    <body name="cart" pos="0 0 0.1">
      <joint name="rail" type="slide" axis="1 0 0" range="-0.45 0.45" damping="4"/>
      <geom type="box" size="0.05 0.04 0.02" mass="0.5"/>
      <!-- A rangefinder looks along its site's z axis. At rest, this one is 0.55 m from the wall. -->
      <site name="lens" pos="0.05 0 0" zaxis="1 0 0"/>
    </body>
  </worldbody>
  <actuator>
    <motor name="motor" joint="rail" gear="0.5"/>
  </actuator>
</mujoco>
