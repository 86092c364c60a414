"""The map's accuracy, time and memory."""
