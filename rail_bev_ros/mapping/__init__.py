"""Tiling, accumulation and the vector map."""
