"""The Pyomo plugin's hooks.

They live apart from `secateur_pyomo`, which must import Pyomo to register a solver with it.
Every `sc.load` and every `backend=None` imports this module, and most have no use for Pyomo.
"""

import sys
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import secateur as sc
from secateur.problems.parameters import Values

if TYPE_CHECKING:
    from secateur_pyomo.backend import PyomoBackend

sc.require("pyomo")

SECATEUR_READS = ("Pyomo models",)


@sc.hookimpl
def secateur_load(source: object, options: Mapping[str, Any]) -> sc.Problem | None:
    blocks = sys.modules.get("pyomo.core.base.block")
    if blocks is None or not isinstance(source, blocks.BlockData):
        return None
    if options:
        raise ValueError(f"a Pyomo model takes no {', '.join(options)}")
    from secateur_pyomo.loading import load

    return load(source)


@sc.hookimpl
def secateur_open(problem: sc.Problem, settings: sc.Settings) -> sc.Offer | None:
    if not settings.variant or not isinstance(problem, sc.LinearProblem):
        return None

    def start() -> "PyomoBackend":
        from secateur_pyomo.backend import PyomoBackend

        return PyomoBackend(problem, settings)

    return sc.Offer(10, f"Pyomo passes it to {settings.variant}", start, work="nonzeros passed")


@sc.hookimpl
def secateur_solve(state: "PyomoBackend", values: Values, time_limit: float) -> sc.Solution:
    return state.solve(values, time_limit)
