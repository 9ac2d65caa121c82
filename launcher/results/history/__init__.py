"""Finding, listing, following and pruning the runs on record."""
