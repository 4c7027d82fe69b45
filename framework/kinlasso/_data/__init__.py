"""The validated, standardised data of several tasks, and what is cached with it."""
