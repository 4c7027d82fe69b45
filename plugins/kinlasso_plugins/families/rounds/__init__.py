"""The rounds in which the built-in families are fitted from moments."""
