"""Pictures, video and markers."""
