"""Our own stdout and stderr: the job's output goes through them, and our messages."""
