"""Everything behind `rail-bev bench`, with the baselines."""
