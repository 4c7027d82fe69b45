"""Intervals and tests for the effects of features, within each task and across the tasks."""
