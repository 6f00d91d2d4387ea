"""One place-recognition method a file."""
