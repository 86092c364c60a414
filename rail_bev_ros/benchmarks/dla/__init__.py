"""RailDLA-Net's speed and kernels."""
