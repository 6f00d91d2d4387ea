"""Work on stored maps: checking, repairing, merging, editing and exporting."""
