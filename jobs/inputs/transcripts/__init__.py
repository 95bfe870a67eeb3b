"""Users' transcripts, in the layouts of each API, dataset and log."""
