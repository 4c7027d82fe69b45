"""Survival times as outcomes."""
