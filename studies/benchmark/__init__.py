"""The speed of kinlasso beside its peers."""
