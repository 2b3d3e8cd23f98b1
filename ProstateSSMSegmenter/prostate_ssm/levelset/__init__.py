"""The published method: a level-set shape model fitted to adaptive Gaussian mixtures."""
