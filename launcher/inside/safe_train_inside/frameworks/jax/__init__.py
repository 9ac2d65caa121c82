"""JAX."""

from .fraction import install

__all__ = ["install"]
