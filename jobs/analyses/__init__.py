"""A table in, a result out."""
