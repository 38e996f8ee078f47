"""Stored trials, and their summaries as pandas frames."""
