"""safe-train: runs GPU training unattended."""

__version__ = "0.2.0"
