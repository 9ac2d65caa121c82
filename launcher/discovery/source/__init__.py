"""Settings that live in Python source. It is parsed, and never run."""
