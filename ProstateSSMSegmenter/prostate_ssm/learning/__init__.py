"""Augmenting scans and training perceptrons on them."""
