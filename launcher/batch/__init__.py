"""Many runs: the queue and Slurm. Each job is an ordinary run."""
