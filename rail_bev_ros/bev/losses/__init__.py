"""Rail-BEV's training targets and losses."""
