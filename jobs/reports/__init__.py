"""A result, and how it is written, drawn and printed."""
