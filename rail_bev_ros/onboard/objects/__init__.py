"""Objects, their zones and their identities over time."""
