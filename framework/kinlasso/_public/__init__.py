"""The names of `kinlasso.plugin`, by area."""
