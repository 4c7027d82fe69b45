"""Counts and other amounts as outcomes."""
