"""Diagnoses a survey of a bag or a live graph, and proposes parameters."""
