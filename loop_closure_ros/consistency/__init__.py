"""Whether a loop can be true, given all else that is known: the gate, the evidence, rivals and joins."""
