"""Collecting a study: its list, its plan, and saving contours. It needs only what Slicer bundles."""
