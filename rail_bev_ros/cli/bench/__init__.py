"""The `rail-bev bench` commands."""
