"""Pyomo loops: `sc.load` and `SolverFactory("secateur")` against Pyomo's persistent HiGHS.

Every side starts from a built model, so compiling and learning are included. The baseline is the
fastest of Pyomo's two native interfaces, with dual or primal simplex, told that only Params
change. Loops that set Params do so in Pyomo's fastest way.
"""

from contextlib import suppress
from functools import partial
from itertools import product

import numpy as np
from report import duration, have, load_lp_kernels, ratio, row, table, timed, wanted

import secateur as sc

TRIAL = 6


def transport(pyo, size):
    side, random, m = round(size**0.5), np.random.default_rng(0), pyo.ConcreteModel()
    m.at = pyo.RangeSet(side)
    m.price = pyo.Param(m.at, m.at, initialize=lambda *_: random.uniform(1, 10), mutable=True)
    m.x = pyo.Var(m.at, m.at, domain=pyo.NonNegativeReals)
    m.supply = pyo.Constraint(m.at, rule=lambda m, i: sum(m.x[i, :]) <= random.uniform(10, 14))
    m.demand = pyo.Constraint(m.at, rule=lambda m, j: sum(m.x[:, j]) >= random.uniform(7, 10))
    m.total = pyo.Objective(expr=sum(m.price[key] * m.x[key] for key in m.x))
    return m


def storage(pyo, size):
    random, m = np.random.default_rng(0), pyo.ConcreteModel()
    m.at = pyo.RangeSet(size // 3)
    prices = {t: 60 + 25 * np.sin(t / 4) + random.uniform(-15, 15) for t in m.at}
    m.price = pyo.Param(m.at, initialize=prices, mutable=True)
    m.buy, m.sell = pyo.Var(m.at, bounds=(0, 1)), pyo.Var(m.at, bounds=(0, 1))
    m.level = pyo.Var(m.at, bounds=(0, 4))

    def balance(m, t):
        return m.level[t] == (m.level[t - 1] if t > 1 else 0) + 0.9 * m.buy[t] - m.sell[t]

    m.balance = pyo.Constraint(m.at, rule=balance)
    m.total = pyo.Objective(
        expr=sum((m.price[t] + 2) * m.buy[t] - m.price[t] * m.sell[t] for t in m.at)
    )
    return m


def appsi(model, strategy, load):
    from pyomo.contrib.appsi.solvers import Highs

    solver = Highs(only_child_vars=True)
    only_params(solver.update_config, "update_params")
    solver.config.load_solution = load
    solver.highs_options = {"threads": 1, "simplex_strategy": strategy, "output_flag": False}

    def solve():
        results = solver.solve(model)
        if not load:
            solver.get_primals()
        return results.best_feasible_objective

    return solve


def contrib(model, strategy, load):
    from pyomo.contrib.solver.solvers.highs import Highs

    solver = Highs()
    only_params(solver.config.auto_updates, "update_parameters")
    solver.config.load_solutions, solver.config.threads = load, 1
    solver.config.solver_options = {"simplex_strategy": strategy, "output_flag": False}

    def solve():
        results = solver.solve(model)
        if not load:
            results.solution_loader.get_vars()
        return results.incumbent_objective

    return solve


def only_params(config, keep):
    for name in config:
        if name.startswith(("check_", "update_")):
            config[name] = name == keep


def drop_in(model):
    from pyomo.environ import SolverFactory

    solver = SolverFactory("secateur")
    return lambda: solver.solve(model).problem.upper_bound


def each_day(solve, model, days):
    objectives = []
    for prices in days:
        model.price.store_values(prices, check=False)
        objectives.append(solve())
    return objectives


def loop(make, model, days):
    return each_day(make(model), model, days)


def loaded(model, stream):
    pruner = sc.Pruner(sc.load(model))
    solutions = (pruner.solve(price=prices) for prices in stream)
    return [solution.objective for solution in solutions if len(solution.x)]


def baselines(build, days):
    """Return the interfaces and strategies, those that re-solve the first days fastest first."""
    trials = {}
    for interface, strategy in product((appsi, contrib), (1, 4)):
        model = build()
        solve = interface(model, strategy, True)
        solve()
        trials[interface, strategy] = timed(each_day, solve, model, days)[0]
    return sorted(trials, key=trials.get)


def first_to_finish(ranked, load, build, days):
    """Time the best baseline that answers every day. HiGHS's primal simplex sometimes does not."""
    for interface, strategy in ranked:
        baseline = partial(interface, strategy=strategy, load=load)
        with suppress(RuntimeError):
            seconds, objectives = timed(loop, baseline, build(), days)
            if None not in objectives:
                name = f"{interface.__name__}, {'dual' if strategy == 1 else 'primal'}"
                return seconds, objectives, name
    raise AssertionError("no baseline solved every day")


def run(options):
    if not have("pyomo"):
        return
    import pyomo.environ as pyo

    import secateur_pyomo  # noqa: F401

    load_lp_kernels()
    loaded(transport(pyo, 9), [np.ones(9)])  # Loads the plugins.
    columns = "variables", "solves", "way in", "Pyomo with HiGHS", "Secateur", "speed-up", "differ"
    table("Pyomo LPs, prices moved 2%: time a solve", "model", *columns)
    sizes = {100: 8} if options.quick else {100: 1000, 10_000: 150}
    for (size, count), family in product(sizes.items(), (transport, storage)):
        if not wanted(options, family.__name__):
            continue
        build = partial(family, pyo, size)
        usual = build().price.extract_values()
        noise = np.random.default_rng(2027).standard_normal((count, len(usual)))
        stream = np.array(list(usual.values())) * (1 + 0.02 * noise)
        days = [dict(zip(usual, prices, strict=True)) for prices in stream.tolist()]
        ranked = baselines(build, days[: TRIAL if size > 100 else 10 * TRIAL])
        for way, load, side in (
            ("sc.load", False, partial(loaded, stream=stream)),
            ("SolverFactory", True, partial(loop, drop_in, days=days)),
        ):
            slow, theirs, name = first_to_finish(ranked, load, build, days)
            fast, ours = timed(side, build())
            times = f"{duration(slow / count)} ({name})", duration(fast / count), ratio(slow / fast)
            differ = (~np.isclose(ours, theirs, rtol=1e-6)).sum()
            row(family.__name__, size, count, way, *times, differ)
