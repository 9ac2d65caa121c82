"""safe-train: runs GPU training unattended."""

__version__ = "0.1.0"
