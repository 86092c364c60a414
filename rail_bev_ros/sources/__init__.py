"""Bags, folders, public data sets and the simulator, as one stream of frames or of clouds."""
