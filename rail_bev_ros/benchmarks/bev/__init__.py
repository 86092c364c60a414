"""Rail-BEV's speed, memory and lead over its baseline."""
