"""The report: its figures, the fits behind its held-out numbers, and its page."""
