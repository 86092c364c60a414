"""The OSDaR23 data set."""
