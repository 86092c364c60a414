"""The Rail-BEV network, its targets, losses and export."""
