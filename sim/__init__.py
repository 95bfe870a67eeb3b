"""Simulation models: parameters and a random generator in, measures out."""
