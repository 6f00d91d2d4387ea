# A candidate that failed verification.

KeyframeId match  # The candidate.
string reason     # The test that it failed, as counted on /diagnostics.
