"""People, vehicles and debris."""
