"""Folds and accuracy tables."""
