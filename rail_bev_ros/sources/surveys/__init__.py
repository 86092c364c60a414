"""Clouds with a class for every point."""
