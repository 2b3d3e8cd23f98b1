"""Analysing a study: its comparisons, statistics, tables and report."""
