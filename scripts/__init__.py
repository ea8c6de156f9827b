"""Programs that write files of this repository. `make docs` runs them."""
