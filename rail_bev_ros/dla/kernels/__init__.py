"""Neighbour search and pooling, for the CPU and the GPU."""
