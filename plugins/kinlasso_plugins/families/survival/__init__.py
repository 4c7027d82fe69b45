"""The family of survival times."""
