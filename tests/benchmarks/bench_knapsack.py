"""Batches of the ICON knapsack: the exact backend against gurobipy with a kept model."""

import runpy
from pathlib import Path

import numpy as np
from report import duration, have, ratio, row, table, timed

import secateur as sc
from support import DATA

load_icon = runpy.run_path(str(Path(__file__).parents[2] / "docs/examples/icon.py"))["knapsack"]


def gurobi_loop(environment, weights, capacity, values):
    import gurobipy

    with gurobipy.Model(env=environment) as model:
        items = list(model.addVars(len(weights), vtype="B").values())
        model.addConstr(gurobipy.LinExpr(weights.tolist(), items) <= capacity)
        model.ModelSense = gurobipy.GRB.MAXIMIZE
        decisions = []
        for value in values.tolist():
            model.setAttr("Obj", items, value)
            model.optimize()
            decisions.append(model.getAttr("X", items))
    return np.array(decisions)


def batch(weights, capacity, values):
    problem = sc.LinearProblem(values[0], [weights], -np.inf, capacity, 0, 1, True, "max")
    return sc.Solver(problem).solve_batch(cost=values).x


def run(options):
    if not have("gurobipy"):
        return
    if not DATA.is_dir():
        print(f"\nSkipped: needs the ICON prices in {DATA}.")
        return
    import gurobipy

    problem, (_, earlier), (_, later) = load_icon(DATA, 60)
    weights, values = problem.A.toarray()[0], np.r_[earlier, later][: 20 if options.quick else None]
    title = f"ICON knapsack: time an instance over {len(values)} days, building the model included"
    with gurobipy.Env(params={"OutputFlag": 0, "Threads": 1, "MIPGap": 0}) as environment:
        batch(weights, 60, values[:2])  # Loads the plugins and the compiled kernel.
        table(title, "capacity", "gurobipy", "Solver", "speed-up", "answers that differ")
        for capacity in (60, 120, 180):
            slow, theirs = timed(gurobi_loop, environment, weights, capacity, values)
            fast, ours = timed(batch, weights, capacity, values)
            differ = ~np.isclose((ours * values).sum(1), (theirs * values).sum(1), rtol=1e-7)
            times = duration(slow / len(values)), duration(fast / len(values))
            row(capacity, *times, ratio(slow / fast), differ.sum())
