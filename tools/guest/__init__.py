"""A whole ARM64 system under QEMU that stands in for the robot's board."""
