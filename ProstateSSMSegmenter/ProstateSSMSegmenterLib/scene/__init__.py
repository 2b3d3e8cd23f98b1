"""MRML nodes as the engine sees them, and the engine's results as nodes. No Qt."""
