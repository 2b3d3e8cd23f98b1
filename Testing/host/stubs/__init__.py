"""Modules that only the desktop application has, each under its own name and with few of its members."""
