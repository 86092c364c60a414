"""Solids, and the rays that hit them."""
