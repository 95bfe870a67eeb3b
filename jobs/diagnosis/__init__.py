"""`rungway doctor`: checks each node before hours are spent."""
