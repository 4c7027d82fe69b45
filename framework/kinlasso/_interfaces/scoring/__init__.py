"""The scorer that every job carries, and the workers on which it fits the folds."""
