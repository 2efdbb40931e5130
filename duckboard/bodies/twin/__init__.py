"""A simulated copy of the robot. Only this package imports MuJoCo, and only when one is built."""
