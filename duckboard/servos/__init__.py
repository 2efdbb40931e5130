"""The one judge of a servo, and the work at the bench: self-test, calibration and repair."""
