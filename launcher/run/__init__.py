"""One run from start to end: plan, GPU, attempt, diagnosis, decision, record."""
