"""Statistical models of the gland's shape."""
