"""`kind: simulation`: a grid of cells, each replicated in checkpointed shards."""
