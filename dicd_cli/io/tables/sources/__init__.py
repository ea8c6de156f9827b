"""From files, folders, stdin and DataFrames to batches of named cells."""
