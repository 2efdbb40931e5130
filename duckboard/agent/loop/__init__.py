"""The 50 Hz loop: the tick, the motors, and what reads the ring behind them."""
