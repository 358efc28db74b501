"""Reads a `gurobipy.Model`."""

from itertools import compress
from typing import Any

import numpy as np
from gurobipy import GRB

import secateur as sc

from ..assembly import assemble, bounds, refuse, sides


def read(model: Any) -> sc.Problem:
    model.update()  # Gurobi shows no edit until then.
    variables, rows = model.getVars(), model.getConstrs()

    def each(attribute: str, members: list[Any]) -> list[Any]:
        return model.getAttr(attribute, members) if members else []

    names, kinds = each("VarName", variables), np.array(each("VType", variables), dtype=str)
    _check(model, names, kinds)
    triangle = model.getQ() if model.NumQNZs else None
    return assemble(
        None if triangle is None else triangle + triangle.T,
        names,
        each("ConstrName", rows),
        cost=each("Obj", variables),
        A=model.getA() if rows else None,
        **sides(each("Sense", rows), each("RHS", rows)),
        **bounds(each("LB", variables), each("UB", variables), kinds == GRB.BINARY),
        integer=kinds != GRB.CONTINUOUS,
        sense="max" if model.ModelSense == GRB.MAXIMIZE else "min",
        offset=model.ObjCon,
    )


def _check(model: Any, names: list[str], kinds: Any) -> None:
    if model.Params.LazyConstraints:
        raise ValueError(
            "this gurobipy model has LazyConstraints set, and the rows that a callback would add "
            "cannot be read: add them to the model, and set that parameter to 0"
        )
    indicators: list[str] = []
    others: list[str] = []
    for at, constraint in enumerate(model.getGenConstrs()):
        alike = indicators if constraint.GenConstrType == GRB.GENCONSTR_INDICATOR else others
        alike.append(constraint.GenConstrName or f"number {at}")
    semi = np.isin(kinds, [GRB.SEMICONT, GRB.SEMIINT])
    piecewise = map(model.getPWLObj, model.getVars() if model.NumPWLObjVars else [])
    quadratic = [row.QCName or f"number {at}" for at, row in enumerate(model.getQConstrs())]

    def numbered(count: int) -> list[str]:
        return [f"number {at}" for at in range(count)]

    found = {
        "SOS constraints": numbered(model.NumSOS),
        "indicator constraints": indicators,
        "general constraints": others,
        "nonlinear constraints": numbered(getattr(model, "NumNLConstrs", 0)),
        "quadratic constraints": quadratic,
        "semi-continuous or semi-integer variables": list(compress(names, semi)),
        "piecewise-linear costs": list(compress(names, piecewise)),
        "a list of objectives": numbered(model.NumObj if model.IsMultiObj else 0),
        "scenarios": numbered(model.NumScenarios),
    }
    if hasattr(model, "getNLObj") and model.getNLObj() is not None:
        found["a nonlinear objective"] = ["an NLExpr"]
    refuse("gurobipy", found)
