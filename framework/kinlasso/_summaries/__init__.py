"""Fits from the moments of rows that stay at their sites, or on disk. See docs/summaries.md."""
