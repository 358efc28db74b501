"""Streams of LPs from public data, and the raw highspy loop that they are timed against."""

import numpy as np
import pandas as pd
from highs_loop import add_rows, answer, open_highs
from mip_streams import FIELDS, matrix_in, stream_of, stream_of_tables
from scipy import sparse

import secateur as sc
from support import DATA

SHED_PRICE, WIND_FARMS, LEAST_SHIFT, LAZY_AT_ONCE = 1000.0, 8, 0.05, 20
#: The bacterium's best growth, as published.
GROWTH = 0.98237


def read_grid(name):
    """Return a network's arrays, with `load` for each hour and bus."""
    grid = dict(np.load(DATA / f"power/{name}.npz"))
    if "area_load" not in grid:
        return grid | borrowed_year(grid)
    area, usual = grid["bus_area"], grid["bus_load"]
    return grid | {"load": grid["area_load"][:, area] * (usual / np.bincount(area, usual)[area])}


def borrowed_year(grid):
    """Give a network with one load the year of RTS-GMLC's three regions, and wind farms."""
    paths = (DATA / f"power/rts_gmlc/DAY_AHEAD_{name}.csv.gz" for name in ("regional_Load", "wind"))
    regions, wind = (pd.read_csv(path).to_numpy()[:, 4:] for path in paths)
    random, buses = np.random.default_rng(0), len(grid["bus_load"])
    level = (0.35 + 0.65 * (regions / regions.max(axis=0)))[:, 3 * np.arange(buses) // buses]
    load = grid["bus_load"].clip(0) * level * random.normal(1, 0.02, level.shape)
    farms = {
        "gen_bus": random.choice(buses, WIND_FARMS, replace=False),
        "gen_on": True,
        "gen_max": 0.15 * load.sum(axis=1).max() / WIND_FARMS,
        "gen_c1": 0.0,
        "gen_c2": 0.0,
        "gen_profile": np.arange(WIND_FARMS) % wind.shape[1],
    }
    own = grid | {"gen_profile": np.full(len(grid["gen_on"]), -1)}
    units = {key: np.append(own[key], np.broadcast_to(farms[key], WIND_FARMS)) for key in farms}
    return units | {"load": load, "profile": wind / wind.max(axis=0)}


def network(grid):
    """Return the matrix and the first hour's fields of a DC optimal power flow.

    Columns: generation, shed load, flows, angles. Rows: each bus's balance, each line's physics.
    """
    on, limit, load = grid["gen_on"], grid["branch_limit"], grid["load"][0]
    buses, lines = sparse.eye_array(len(load), format="csr"), sparse.eye_array(len(limit))
    ends, flow_by_angle = line_equations(grid)
    A = sparse.block_array(
        [[buses[grid["gen_bus"][on]].T, buses, -ends.T, None], [None, None, lines, -flow_by_angle]],
        format="csr",
    )
    price = (grid["gen_c1"] + grid["gen_c2"] * grid["gen_max"])[on]  # The mean at full output.
    reach = np.r_[limit, 0, np.full(len(load) - 1, np.inf)]
    return A, {
        "cost": np.r_[price, np.full(len(load), SHED_PRICE), np.zeros(len(reach))],
        "lower": np.r_[np.zeros(len(price) + len(load)), -reach],
        "upper": np.r_[available(grid)[0], load, reach],
        **dict.fromkeys(("row_lower", "row_upper"), np.r_[load, np.zeros(len(limit))]),
    }


def line_equations(grid):
    """Return the lines' incidence matrix, and the one that gives their flows from the angles."""
    buses = sparse.eye_array(len(grid["bus_load"]), format="csr")
    ends = buses[grid["branch_from"]] - buses[grid["branch_to"]]
    return ends, sparse.diags_array(grid["branch_b"] / 1e3) @ ends


def available(grid):
    """Return what each running unit can give in each hour."""
    on = grid["gen_on"]
    share = np.ones((len(grid["load"]), 1))
    if "profile" in grid:  # Profile -1 is that of a unit which the weather leaves alone.
        share = np.hstack([grid["profile"], share])[:, grid["gen_profile"][on]]
    return grid["gen_max"][on].clip(0) * share


def flows_after_outages(grid):
    """Return a row over the flows for each line and each outage that shifts much flow onto it.

    The second result is each row's line.
    """
    ends, flow_by_angle = (matrix.toarray()[:, 1:] for matrix in line_equations(grid))
    transfer = flow_by_angle @ np.linalg.solve(ends.T @ flow_by_angle, ends.T)
    detour = 1 - transfer.diagonal()
    shift = transfer / np.where(detour > 1e-6, detour, np.inf)  # A bridge has no detour.
    np.fill_diagonal(shift, 0)
    line, lost = np.nonzero(np.abs(shift) >= LEAST_SHIFT)
    flows = sparse.eye_array(len(shift), format="csr")
    return flows[line] + sparse.diags_array(shift[line, lost]) @ flows[lost], line


def power_flow(name, outages=False):
    """A year of hours. With `outages`, the lines must also hold after the loss of any one."""
    grid = read_grid(name)
    (A, fixed), load = network(grid), grid["load"]
    most = np.hstack([available(grid), load])
    if outages:
        rows, line = flows_after_outages(grid)
        before, after = (sparse.csr_array((len(line), n)) for n in (most.shape[1], load.shape[1]))
        A = sparse.vstack([A, sparse.hstack([before, rows, after])], format="csr")
        for field, sign in (("row_lower", -1), ("row_upper", 1)):
            fixed[field] = np.r_[fixed[field], sign * grid["branch_limit"][line]]
    units, buses = np.flatnonzero(np.ptp(most, axis=0)), np.flatnonzero(load.any(axis=0))
    sides = dict.fromkeys(("row_lower", "row_upper"), (buses, load[:, buses]))
    return stream_of(A, fixed, {"upper": (units, most[:, units]), **sides}, False, None)


def scigrid():
    """The German network's 24 published hours as linopy states them: every bound is a row."""
    file = dict(np.load(DATA / "power/scigrid_linopy.npz"))
    file["row_lower"] = np.where(file["sense"] == "<", -np.inf, file["rhs"])
    file["row_upper"] = np.where(file["sense"] == ">", np.inf, file["rhs"])
    return stream_of_tables(matrix_in(file), file)


def bacterium():
    """Return E. coli's arrays, as a minimisation in a steady state."""
    file = dict(np.load(DATA / "metabolic/iJO1366.npz"))
    steady = np.zeros(file["shape"][0])
    return file | {"cost": -file["cost"], "row_lower": steady, "row_upper": steady}


def knockouts():
    """Growth without each gene in turn."""
    cell = bacterium()
    counts = np.diff(cell["knockout_indptr"])
    stopped = np.zeros((len(counts), len(cell["cost"])), bool)
    stopped[np.arange(len(counts)).repeat(counts), cell["knockout_reactions"]] = True
    bounds = {field: np.where(stopped, 0.0, cell[field]) for field in ("lower", "upper")}
    return stream_of_tables(matrix_in(cell), cell | bounds)


def variability():
    """The most of each flux in turn, with growth within 10% of its best."""
    cell = bacterium()
    lower = np.where(cell["cost"] < 0, 0.9 * GROWTH, cell["lower"])
    return stream_of_tables(matrix_in(cell), cell | {"lower": lower, "cost": -np.eye(len(lower))})


def moving_fields(stream):
    """Return, for each field that moves, its places and their table."""
    problem, tables = stream.problem, stream.values
    zeros, ones = (
        problem.data(problem.instance({name: fill(t.shape[1]) for name, t in tables.items()}))
        for fill in (np.zeros, np.ones)
    )
    return {
        field: (np.flatnonzero(getattr(zeros, field) != getattr(ones, field)), tables[name])
        for field in FIELDS
        if (name := f"new_{field}") in tables
    }


def whole_arrays(problem, moving):
    """Yield each instance's moving fields whole, written into the same arrays each time."""
    fields = {field: getattr(problem.defaults, field).copy() for field in moving}
    for rows in zip(*(table for _, table in moving.values()), strict=True):
        for (field, (places, _)), values in zip(moving.items(), rows, strict=True):
            fields[field][places] = values
        yield fields


def raw_loop(problem, moving, lazy=False, **options):
    """Return the objectives from one kept model, which is sent only the numbers that changed.

    With `lazy`, it starts from the equations, and gains other rows once they are broken.
    """
    now = {field: getattr(problem.defaults, field).copy() for field in FIELDS}
    held = (now["row_lower"] == now["row_upper"]).sum() if lazy else problem.A.shape[0]
    spare, limit = problem.A[held:], now["row_upper"][held:].copy()
    sides = {field: now[field][:held] for field in ("row_lower", "row_upper")}
    highs = open_highs(sc.LinearProblem(A=problem.A[:held], **now | sides), **options)
    senders = [
        (send, fields, [(now[field], *moving[field]) for field in fields if field in moving])
        for send, *fields in (
            (highs.changeColsCost, "cost"),
            (highs.changeColsBounds, "lower", "upper"),
            (highs.changeRowsBounds, "row_lower", "row_upper"),
        )
        if moving.keys() & set(fields)
    ]
    objectives = np.empty(len(next(iter(moving.values()))[1]))
    for number in range(len(objectives)):
        for send, fields, updates in senders:
            new = np.zeros(len(now[fields[0]]), bool)
            for array, places, table in updates:
                new[places] |= array[places] != table[number]
                array[places] = table[number]
            if len(places := np.flatnonzero(new).astype(np.int32)):
                send(len(places), places, *(now[field][places] for field in fields))
        objectives[number], x = answer(highs)
        while lazy and len(broken := np.flatnonzero((excess := np.abs(spare @ x) - limit) > 1e-6)):
            broken = broken[np.argsort(-excess[broken])[:LAZY_AT_ONCE]]
            add_rows(highs, spare[broken], -limit[broken], limit[broken])
            limit[broken] = np.inf
            objectives[number], x = answer(highs)
    return objectives
