"""The click commands. Each calls one function of `rungway.jobs` and prints what it returns."""
