"""Compatibility data, as CSV files with a source per row, and look-ups on it."""
