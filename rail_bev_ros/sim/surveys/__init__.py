"""Simulated surveys: their scanners, and further lineside objects."""
