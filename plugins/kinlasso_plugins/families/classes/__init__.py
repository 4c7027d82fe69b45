"""Classes without an order, and proportions as outcomes."""
