"""RailDLA-Net's training task and its data."""
