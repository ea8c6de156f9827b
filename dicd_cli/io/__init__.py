"""Reading and writing: tables, graph files and run folders."""
