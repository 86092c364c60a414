"""Whether each sensor can be believed."""
