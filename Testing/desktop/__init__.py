"""Running the panel's tests inside desktop Slicer, with the system's own mouse and keyboard events."""
