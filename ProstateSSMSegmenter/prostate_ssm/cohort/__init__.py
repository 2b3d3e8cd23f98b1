"""Segmenting many scans into one directory."""
