"""The frame pipeline: infer, refine, track, clearance, health."""
