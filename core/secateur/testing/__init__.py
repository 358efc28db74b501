"""The conformance kit: does a plugin give the known answers, and keep the laws between hooks?"""

from ..contracts.example import Example
from .suite import Check, check_plugin, checks
from .trial import ConformanceError

__all__ = ["Check", "ConformanceError", "Example", "check_plugin", "checks"]
