"""Simulated LiDARs and cameras."""
