"""Bags as recordings, and recordings as bags."""
