"""Figures drawn with matplotlib alone, so that they need no display and no OpenGL."""
