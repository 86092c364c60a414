"""The RailDLA-Net network, its kernels and losses."""
