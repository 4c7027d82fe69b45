"""What is computed with estimators and solvers: comparisons, paths and the report."""
