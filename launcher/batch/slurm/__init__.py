"""Runs as Slurm jobs: submitting one, and coming back after a requeue."""
