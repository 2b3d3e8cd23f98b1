"""Gaussian fits of a shape to image evidence and to clicks."""
