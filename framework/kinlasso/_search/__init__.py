"""The search: it tunes stages, scores candidates on folds, and selects the model."""
