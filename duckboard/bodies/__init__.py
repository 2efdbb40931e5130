"""What the robot is made of: fake, simulated, or servos on a bus."""
