"""The job protocol: shards run on Ray actors, with receipts as the only checkpoint."""
