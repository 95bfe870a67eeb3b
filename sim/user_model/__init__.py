"""A user's own model: its loading, and the watch on its files and its randomness."""
