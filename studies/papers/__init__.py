"""The experiments of both papers, on kinlasso's public API. docs/results.md has the outcome."""
