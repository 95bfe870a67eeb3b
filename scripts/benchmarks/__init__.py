"""Benchmarks: `python -m rungway.scripts.benchmarks`."""
