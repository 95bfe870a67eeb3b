"""Where rungway's own folders are. In a checkout they lie among others, so they are named."""

from pathlib import Path

ROOT = Path(__file__).parents[1]
WORKER_FOLDERS = ("capture", "cluster", "jobs", "sim", "stats")  # the code that every node must agree on
FOLDERS = (*WORKER_FOLDERS, "configs", "scripts")
