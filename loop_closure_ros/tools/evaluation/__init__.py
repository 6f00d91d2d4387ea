"""Scoring a run against true poses or a loop matrix. Nothing that finds loops imports this."""
