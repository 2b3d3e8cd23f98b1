"""Models of how the gland looks in a scan."""
