"""Rail-BEV's training task and its data."""
