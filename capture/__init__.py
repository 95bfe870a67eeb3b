"""Everything that touches a model: rungs, chat spans, packing, the forward pass and the store."""
