"""The commands that make a new map from old ones."""
