"""Pure functions on arrays: tests, corrections, power and verdicts."""
