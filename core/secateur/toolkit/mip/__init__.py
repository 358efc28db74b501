"""What every MIP backend needs around its solver's branch and bound.

A backend gives `Search` a way to open a model in its solver. A model takes a `Run` and returns an
`Outcome`. The manual's page on integer programs has an example.
"""

from .penalties import capped
from .runs import Care, Outcome, Run
from .scaled import Scaled
from .search import Search
from .tactics import Tactic

__all__ = ["Care", "Outcome", "Run", "Scaled", "Search", "Tactic", "capped"]
