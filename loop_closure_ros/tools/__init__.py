"""What judges a run: evaluation, benchmarks, experiments and the report."""
