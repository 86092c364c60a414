"""The simulator as a source of frames, drives and surveys."""
