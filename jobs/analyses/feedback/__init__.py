"""Analyses of real feedback data: flip tests, item banks, label weights, sittings and conditions records."""
