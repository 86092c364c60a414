"""The metrics and their protocol."""
