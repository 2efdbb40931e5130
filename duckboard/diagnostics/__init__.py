"""Field tools: doctor, monitor, bench, replay and report."""
