"""Reports what the job does, and changes nothing of it."""
