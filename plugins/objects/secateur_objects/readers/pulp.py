"""Reads a `pulp.LpProblem`."""

from math import inf
from typing import Any

import numpy as np
import pulp
from scipy import sparse

import secateur as sc

from ..assembly import assemble, bounds, refuse, sides

_SIGNS = {pulp.LpConstraintLE: "<", pulp.LpConstraintGE: ">", pulp.LpConstraintEQ: "="}


def read(model: Any) -> sc.Problem:
    refuse("PuLP", {"SOS constraints": [*model.sos1, *model.sos2]})
    variables = model.variables()
    places = {id(variable): place for place, variable in enumerate(variables)}
    # Only this dictionary has the names that PuLP made up for rows that were given none.
    rows = model._constraints if hasattr(model, "_constraints") else model.constraints
    objective = pulp.LpAffineExpression() if model.objective is None else model.objective

    def matrix(sums: list[Any]) -> Any:
        entries = [entry for terms in sums for entry in terms.values()]
        columns = [places[id(variable)] for terms in sums for variable in terms.keys()]  # noqa: SIM118
        starts = np.cumsum([0, *map(len, sums)])
        shape = len(sums), len(variables)
        return sparse.csr_array((np.array(entries, float), np.array(columns, int), starts), shape)

    kinds = np.array([variable.cat for variable in variables], dtype=str)
    lower = [-inf if variable.lowBound is None else variable.lowBound for variable in variables]
    upper = [inf if variable.upBound is None else variable.upBound for variable in variables]
    return assemble(
        None,
        [variable.name for variable in variables],
        list(rows),
        cost=matrix([objective]).toarray()[0],
        A=matrix(list(rows.values())),
        **sides([_SIGNS[row.sense] for row in rows.values()], [-r.constant for r in rows.values()]),
        **bounds(lower, upper, kinds == pulp.LpBinary),
        integer=np.isin(kinds, [pulp.LpInteger, pulp.LpBinary]),
        sense="max" if model.sense == pulp.LpMaximize else "min",
        offset=objective.constant,
    )
