"""Clouds written again with a class for every point."""
