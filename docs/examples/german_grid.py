"""A year of the German power grid, hour by hour, from a Pyomo model.

    python docs/examples/german_grid.py DATA_FOLDER [--hours N] [--out PICTURE]

The folder holds `power/germany585.npz`. The network is SciGRID's, as PyPSA's contributors give it
(CC BY 4.0, from OpenStreetMap); load and weather are those of 2018, from Open Power System Data
and ENTSO-E. PyPSA calls the network a demonstration: draw no conclusions about the real one.
"""

import argparse
from pathlib import Path

import numpy as np
import pyomo.environ as pyo
from matplotlib.collections import LineCollection
from matplotlib.colors import LogNorm
from matplotlib.figure import Figure
from tqdm import tqdm

import secateur as sc

YEAR, SHED_PRICE = 8760, 1000


def power_flow(grid):
    """An ordinary Pyomo model: meet each bus's demand at least cost, within the lines' limits."""
    m = pyo.ConcreteModel()
    start, end, limit = grid["branch_from"], grid["branch_to"], grid["branch_limit"]
    buses, lines, units = (range(len(grid[k])) for k in ("bus_load", "branch_limit", "gen_max"))
    m.demand = pyo.Param(buses, initialize=0.0, mutable=True)
    m.weather = pyo.Param(range(grid["profile"].shape[1]), initialize=1.0, mutable=True)

    def capacity(m, unit):
        profile = grid["gen_profile"][unit]
        return 0, (m.weather[profile] if profile >= 0 else 1) * grid["gen_max"][unit]

    m.output = pyo.Var(units, bounds=capacity)
    m.shed = pyo.Var(buses, bounds=lambda m, bus: (0, m.demand[bus]))
    m.flow = pyo.Var(lines, bounds=lambda m, line: (-limit[line], limit[line]))
    m.angle = pyo.Var(buses)
    m.angle[0].fix(0)

    @m.Constraint(buses)
    def balance(m, bus):
        made = sum(m.output[unit] for unit in np.flatnonzero(grid["gen_bus"] == bus))
        arrives = sum(m.flow[line] for line in np.flatnonzero(end == bus))
        leaves = sum(m.flow[line] for line in np.flatnonzero(start == bus))
        return made + m.shed[bus] + arrives - leaves == m.demand[bus]

    @m.Constraint(lines)
    def physics(m, line):
        susceptance = grid["branch_b"][line] / 1000
        return m.flow[line] == (m.angle[start[line]] - m.angle[end[line]]) * susceptance

    fuel = sum(m.output[unit] * grid["gen_c1"][unit] for unit in units)
    m.cost = pyo.Objective(expr=fuel + SHED_PRICE * sum(m.shed.values()))
    return m


def hours_of(grid, count):
    """Yield the Params' values for each hour. A bus takes a fixed share of its area's load."""
    area, usual = grid["bus_area"], grid["bus_load"]
    share = usual / np.bincount(area, usual)[area]
    for load, weather in zip(grid["area_load"][:count], grid["profile"][:count], strict=True):
        yield {"demand": load[area] * share, "weather": weather}


def draw(grid, hours_full, hours, path):
    places = np.c_[grid["bus_lon"], grid["bus_lat"]]
    lines = np.stack([places[grid["branch_from"]], places[grid["branch_to"]]], axis=1)
    order = np.argsort(hours_full)[(hours_full == 0).sum() :]
    figure = Figure(figsize=(6, 6.4), layout="constrained")
    axes = figure.subplots()
    axes.add_collection(LineCollection(lines, colors="0.8", linewidths=0.7))
    style = {"cmap": "plasma_r", "norm": LogNorm(1, hours), "linewidths": 3, "capstyle": "round"}
    full = axes.add_collection(LineCollection(lines[order], array=hours_full[order], **style))
    axes.set(aspect=1.6, title=f"{len(order)} of {len(lines)} lines ever bind in {hours:,} hours")
    axes.set_axis_off()
    figure.colorbar(full, label="Hours at the limit", shrink=0.6, format="%d")
    figure.supxlabel("Data: SciGRID, PyPSA, © OpenStreetMap contributors, OPSD, ENTSO-E", size=8)
    figure.savefig(path, dpi=100)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path, help="the folder that holds power/")
    parser.add_argument("--hours", type=int, default=YEAR, help="solve only the first so many")
    parser.add_argument("--out", type=Path, default=Path("german-grid.png"), help="the picture")
    options = parser.parse_args()
    if not 1 <= options.hours <= YEAR:
        parser.error(f"--hours is from 1 to {YEAR}")
    if not (path := options.data / "power" / "germany585.npz").is_file():
        parser.error(f"{path} is absent. `secateur demo` solves a grid that needs no data")
    grid = dict(np.load(path))

    problem = sc.load(power_flow(grid))
    pruner = sc.Pruner(problem)
    flows = np.flatnonzero([name.startswith("flow[") for name in problem.names])
    cost, hours_full = 0.0, np.zeros(len(flows), int)
    for hour in tqdm(hours_of(grid, options.hours), total=options.hours, unit=" hours"):
        solution = pruner.solve(hour)
        cost += solution.objective
        hours_full += np.abs(solution.x[flows]) > (1 - 1e-6) * grid["branch_limit"]

    print(f"{options.hours:,} hours cost {cost:,.0f} in all\n{pruner.stats}")
    draw(grid, hours_full, options.hours, options.out)
    print(f"{np.count_nonzero(hours_full)} of {len(flows)} lines ever bind: see {options.out}")


if __name__ == "__main__":
    main()
