"""Labelled cases, for training and validation."""
