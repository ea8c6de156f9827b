"""What both methods advise when a fit fails."""

SMALLER = "choose fewer columns with --columns"
IF_NOT_FINITE = "Try another --seed."
