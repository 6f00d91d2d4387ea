"""The folder of results that `loop-closure run` writes."""
