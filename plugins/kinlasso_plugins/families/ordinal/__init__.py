"""Ordered classes as outcomes, under proportional odds."""
