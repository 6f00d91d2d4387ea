"""The files that an offline run leaves behind."""
