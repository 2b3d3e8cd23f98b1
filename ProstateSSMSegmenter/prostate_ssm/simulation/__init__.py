"""Phantoms and simulated operators, for tests, benchmarks and the shape prior."""
