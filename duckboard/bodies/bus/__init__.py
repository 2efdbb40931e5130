"""The real robot's servo bus: its port, registers, IMU and calibration."""
