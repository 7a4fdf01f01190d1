"""Scores, error analysis, comparison and the report."""
