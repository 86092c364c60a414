"""The `rail-bev` command."""
