"""The layers and losses of RailDLA-Net."""
