"""The compiled linear algebra that the solvers share: vectors, rows of X, and their moments."""
