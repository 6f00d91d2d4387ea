# A loop that is taken back. Remove its edge from your graph.

string constraint_id  # The `id` of its LoopConstraint.
string reason         # For people.
