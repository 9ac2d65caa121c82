"""Settings that live in config files."""
