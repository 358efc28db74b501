"""Reading and writing .mps, .qps and .lp files."""

from .reading import read
from .writing import write

__all__ = ["read", "write"]
