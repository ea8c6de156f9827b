"""The command line: each subcommand parses its flags, calls the API and prints."""
