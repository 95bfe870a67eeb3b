"""`rungway analyze sittings`, which may need both the judging stage and an analysis."""
