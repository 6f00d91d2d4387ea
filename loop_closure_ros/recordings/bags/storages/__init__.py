"""The file formats of bags."""
