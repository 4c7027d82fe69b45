"""Real numbers as outcomes."""
