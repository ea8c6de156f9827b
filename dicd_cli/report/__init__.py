"""One self-contained web page about a graph and the run that found it."""
