"""The default method: a radial shape model fitted to a learned edge."""
