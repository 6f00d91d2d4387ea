"""The actions of `loop-closure map`."""
