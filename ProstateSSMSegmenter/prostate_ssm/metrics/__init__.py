"""Comparing, merging and measuring contours."""
