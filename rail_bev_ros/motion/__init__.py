"""Poses over time: odometry and scan registration."""
