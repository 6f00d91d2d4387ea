"""The map file."""
