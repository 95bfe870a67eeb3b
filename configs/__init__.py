"""Example configs and their data. Each folder here is a KIND of `rungway init`."""
