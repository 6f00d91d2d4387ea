"""Several cameras as one robot."""
