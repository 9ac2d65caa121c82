"""Changes what the job reads as its settings. Nothing on disk is touched."""
