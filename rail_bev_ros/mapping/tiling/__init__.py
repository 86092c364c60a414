"""Surveys of any size, labelled tile by tile on disk."""
