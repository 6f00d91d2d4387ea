"""The place node."""
