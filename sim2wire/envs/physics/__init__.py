"""The physics back ends: MuJoCo on the CPU, and MuJoCo Warp."""
