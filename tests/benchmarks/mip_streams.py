"""Streams of MIPs whose sides, bounds or costs move by a lot, and raw loops that solve them."""

from dataclasses import dataclass

import highspy
import numpy as np
import pandas as pd
from highs_loop import open_highs
from scipy import sparse

import secateur as sc
from support import DATA

FIELDS = ("cost", "lower", "upper", "row_lower", "row_upper")
HOURS = 24


@dataclass
class Stream:
    """A minimisation, its parameters' values with a row for each instance, and the gap asked."""

    problem: sc.LinearProblem
    values: dict
    gap: float
    #: The rows and columns of the matrix's entries that `values["entries"]` holds, if any.
    entries: tuple = ()

    def __iter__(self):
        rows = zip(*self.values.values(), strict=True)
        return (dict(zip(self.values, row, strict=True)) for row in rows)

    def first(self, count):
        values = {name: table[:count] for name, table in self.values.items()}
        return Stream(self.problem, values, self.gap, self.entries)


def stream_of(A, fixed, moving, integer, gap, entries=(), numbers=None):
    """`moving` gives, for some fields, the places that change and their table. No gap: an LP."""
    parameters, maps, values = [], {}, {}
    for field, (places, table) in moving.items():
        name, constant = f"new_{field}", np.array(fixed[field], float)
        constant[places] = 0
        spread = sparse.eye_array(len(constant), format="csc")[:, places]
        parameters.append(sc.Parameter(name, table[0], low=-np.inf, high=np.inf))
        maps[field], values[name] = sc.AffineMap(constant, {name: spread}), table
    problem = sc.LinearProblem(A=A, integer=False if gap is None else integer, **fixed)
    if entries:
        parameters.append(sc.Parameter("entries", numbers[0]))
        maps["entries"] = sc.AffineMap(
            0 * numbers[0], {"entries": sparse.eye_array(len(numbers[0]))}
        )
        values["entries"] = numbers
    problem = problem.with_parameters(parameters, maps, entries or None)
    return Stream(problem, values, gap or 0.0, entries)


def irish_days(days):
    """Return the load and the wind of each day and hour."""
    table = pd.read_csv(DATA / "energy/icon_prices_2011_2013.csv.gz", na_values="?", dtype=str)
    series = table[["SystemLoadEP2", "ActualWindProduction"]].astype(float).interpolate()
    return series.to_numpy()[: 2 * HOURS * days : 2].T.reshape(2, days, HOURS)


def made_up_days(days):
    """The same without the data: a daily wave of load, and wind that drifts."""
    random, wave = np.random.default_rng(0), np.sin(np.linspace(0, np.pi, HOURS))
    load = (2500 + 1800 * wave) * random.uniform(0.85, 1.1, (days, 1))
    return load, np.abs(random.normal(0, 150, (days, HOURS)).cumsum(axis=1))


def commitment(units, gap=None, days=60, weather=irish_days, seed=1):
    """Day-ahead unit commitment, or without a gap its relaxation.

    Columns: on, started and output by hour and unit; then wind used and load shed by hour.
    """
    (load, wind), random = weather(days), np.random.default_rng(seed)
    size = random.uniform(0.4, 1.6, units)
    size *= 6000 / size.sum()
    price, least_up = random.uniform(20, 110, units), random.integers(1, 7, units)
    n, hours = HOURS * units, np.arange(HOURS)
    each, hourly = sparse.eye_array(n, format="csr"), sparse.eye_array(HOURS)
    capacity = sparse.diags_array(np.tile(size, HOURS))
    rise = each - sparse.eye_array(n, k=-units)
    lately = sum(
        sparse.diags_array(np.tile(1.0 * (least_up > ago), HOURS - ago), offsets=-ago * units)
        for ago in range(6)
    )
    total = sparse.kron(hourly, np.ones((1, units)))
    ramp, was_on = np.tile(size / 2, HOURS - 1), 1.0 * (np.arange(n) < units)
    free, zero = np.full(n, -np.inf), np.zeros(n)
    blocks, row_lower, row_upper = zip(
        ([None, None, total, hourly, hourly], load[0], load[0]),
        ([-capacity, None, each, None, None], free, zero),
        ([0.4 * capacity, None, -each, None, None], free, zero),
        ([rise, -each, None, None, None], free, was_on),
        ([-each, lately, None, None, None], free, zero),
        ([None, None, rise[units:], None, None], -ramp, ramp),
        strict=True,
    )
    by_unit = np.tile([5 * size, 40 * size, price], HOURS).ravel()
    fixed = {
        "cost": np.r_[by_unit, np.zeros(HOURS), np.full(HOURS, 3000.0)],
        "lower": np.zeros(3 * n + 2 * HOURS),
        "upper": np.r_[np.ones(2 * n), np.full(n, np.inf), wind[0], np.full(HOURS, np.inf)],
        "row_lower": np.concatenate(row_lower),
        "row_upper": np.concatenate(row_upper),
    }
    moving = {"row_lower": (hours, load), "row_upper": (hours, load)}
    moving["upper"] = 3 * n + hours, wind
    A = sparse.block_array(blocks, format="csr")
    return stream_of(A, fixed, moving, np.arange(A.shape[1]) < n, gap)


def matrix_in(file):
    return sparse.csr_array((file["data"], file["indices"], file["indptr"]), tuple(file["shape"]))


def stream_of_tables(A, fields, integer=False, gap=None, *changing):
    """Each of `fields` has a row for each instance, or is one row for all."""
    tables, moving = {field: np.atleast_2d(fields[field]) for field in FIELDS}, {}
    for field, table in tables.items():
        if len(places := np.flatnonzero((table != table[0]).any(axis=0))):
            moving[field] = places, table[:, places]
    return stream_of(
        A, {field: table[0] for field, table in tables.items()}, moving, integer, gap, *changing
    )


def competition(name, gap=None):
    """A series of the MIP Workshop's 2023 competition, or without a gap its relaxation."""
    with np.load(DATA / f"mipcc23/{name}.npz") as file:
        A, changing = matrix_in(file), ()
        if "changing_entries" in file:
            places = tuple(axis[file["changing_entries"]] for axis in A.tocoo().coords)
            changing = places, file["changing_data"]
        return stream_of_tables(A, file, file["integer"], gap, *changing)


def changes(stream):
    """Return for each instance its data, and the costs, columns and rows that are new in it."""
    problem, steps = stream.problem, []
    before = problem.defaults
    for values in stream:
        data = problem.data(problem.instance(values))
        new = {field: getattr(data, field) != getattr(before, field) for field in FIELDS}
        masks = new["cost"], new["lower"] | new["upper"], new["row_lower"] | new["row_upper"]
        steps.append((data, *(np.flatnonzero(mask).astype(np.int32) for mask in masks)))
        before = data
    return steps


def raw_highs(stream, steps, **options):
    """Yield the objectives from a kept model that is sent `steps`, the stream's `changes`."""
    highs = open_highs(stream.problem, mip_rel_gap=stream.gap, **options)
    for number, (data, costs, columns, rows) in enumerate(steps):
        if stream.entries:
            for entry in zip(*stream.entries, stream.values["entries"][number], strict=True):
                highs.changeCoeff(*entry)
        if len(costs):
            highs.changeColsCost(len(costs), costs, data.cost[costs])
        if len(columns):
            highs.changeColsBounds(len(columns), columns, data.lower[columns], data.upper[columns])
        if len(rows):
            highs.changeRowsBounds(len(rows), rows, data.row_lower[rows], data.row_upper[rows])
        highs.run()
        np.array(highs.getSolution().col_value)
        solved = highs.getModelStatus() == highspy.HighsModelStatus.kOptimal
        yield highs.getObjectiveValue() if solved else np.nan


def raw_scip(stream, steps, seconds=1e20):
    """The same on one SCIP model, which offers its best solutions to each next solve by itself."""
    from pyscipopt import ExprCons, Model, quicksum

    scip, A, integer = Model(), stream.problem.A, stream.problem.integer
    scip.hideOutput()
    scip.setParam("limits/gap", stream.gap)
    scip.setParam("limits/time", seconds)
    data = stream.problem.defaults
    bounds = np.clip([data.lower, data.upper], -1e20, 1e20).T
    x = [scip.addVar("", "CI"[int(i)], *b) for i, b in zip(integer, bounds, strict=True)]
    constraints = []
    for i, sides in enumerate(np.clip([data.row_lower, data.row_upper], -1e20, 1e20).T):
        entries = range(A.indptr[i], A.indptr[i + 1])
        activity = quicksum(float(A.data[k]) * x[A.indices[k]] for k in entries)
        constraints.append(scip.addCons(ExprCons(activity, *sides)))
    for data, _, columns, rows in steps:
        scip.freeTransform()
        for items, lower, upper, places, set_lower, set_upper in (
            (x, data.lower, data.upper, columns, scip.chgVarLb, scip.chgVarUb),
            (constraints, data.row_lower, data.row_upper, rows, scip.chgLhs, scip.chgRhs),
        ):
            for i in places:
                set_lower(items[i], -1e20)  # So that the limits never cross.
                set_upper(items[i], min(upper[i], 1e20))
                set_lower(items[i], max(lower[i], -1e20))
        scip.setObjective(quicksum(c * v for c, v in zip(data.cost.tolist(), x, strict=True) if c))
        scip.optimize()
        if scip.getStatus() not in ("optimal", "gaplimit"):
            return
        best = scip.getBestSol()
        np.array([scip.getSolVal(best, v) for v in x])
        yield scip.getObjVal()
