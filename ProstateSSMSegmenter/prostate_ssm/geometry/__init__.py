"""Meshes, grids, frames and distances, in LPS millimetres."""
