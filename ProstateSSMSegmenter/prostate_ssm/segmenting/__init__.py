"""The front door: from a scan or from points to a contour."""
