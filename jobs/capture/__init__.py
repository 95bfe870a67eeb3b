"""`kind: capture`: replay transcripts through a ladder of rungs, store activations, analyse them."""
