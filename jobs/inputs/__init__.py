"""What users give: configs, tables, transcripts and batteries."""
