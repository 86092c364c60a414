"""Tracks, masts and wires from labelled points."""
