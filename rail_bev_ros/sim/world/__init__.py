"""What a scene is built from."""
