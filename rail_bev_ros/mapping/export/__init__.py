"""The files and pictures of a map."""
