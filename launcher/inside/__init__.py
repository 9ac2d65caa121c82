"""What runs in the job's own process: Python 3.6 and the standard library only."""
