"""The parts of `compare`: its folds, its methods, and the running, keeping and scoring of their fits."""
