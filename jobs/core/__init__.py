"""What every job shares: the session, the warehouse, the gate and the runner."""
