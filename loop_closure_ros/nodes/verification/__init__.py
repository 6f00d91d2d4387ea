"""The verification node."""
