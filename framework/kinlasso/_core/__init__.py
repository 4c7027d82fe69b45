"""The interfaces that plugins implement, and the values that pass between them."""
