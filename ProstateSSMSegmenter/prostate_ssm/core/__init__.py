"""The values that every layer shares: contours, their provenance, clean scans and models' contents."""
