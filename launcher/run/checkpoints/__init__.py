"""The files that a job saves: keeping them safe from a retry, and resuming from them."""
