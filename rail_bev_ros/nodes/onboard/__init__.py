"""The onboard node."""
