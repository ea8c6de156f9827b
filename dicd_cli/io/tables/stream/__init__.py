"""One pass over a table of any length, in bounded memory."""
