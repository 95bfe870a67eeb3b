"""Runs that 0.1.0 and 0.2.0 stored: their keys, and the checks that no fault of those releases touched them."""
