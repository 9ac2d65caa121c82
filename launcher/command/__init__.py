"""What a command line runs, behind its wrappers. Nothing here imports a parser."""
