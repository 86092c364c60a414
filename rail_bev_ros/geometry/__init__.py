"""Frames, cameras, tracks, boxes and clearance profiles. Imports no torch."""
