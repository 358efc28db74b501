"""SPO+ against PyEPO, on grids, general LPs and MIPs."""

from functools import partial

from report import have, load_lp_kernels, row, table, wanted

import secateur as sc
from secateur import generate


def cases(quick):
    """Yield a name, our problem and backend, PyEPO's solver, and the examples and epochs."""
    from pyepo.model import grb
    from pyepo_race import gurobi_model

    for side, examples, epochs in [(3, 32, 1)] if quick else [(5, 1000, 10), (30, 256, 6)]:
        theirs = partial(grb.shortestPathModel, (side, side))
        yield f"{side}x{side} grid", generate.grid(side, side), None, theirs, examples, epochs
    if quick:
        return
    flow = generate.grid(14, 14).as_linear()
    flow = sc.LinearProblem(A=flow.A, **flow.defaults._asdict())
    for name, lp in (
        ("14x14 grid as an LP", flow),
        ("20x20 transport", generate.transport(20, 20)),
    ):
        yield name, lp, "highs", partial(gurobi_model, lp), 256, 30
    knapsack = generate.knapsack(32, 2)
    weights = knapsack.A.toarray(), knapsack.defaults.row_upper
    yield "32x2 knapsack, Gurobi", knapsack, None, partial(grb.knapsackModel, *weights), 128, 6
    yield "20-city tour, Gurobi", generate.tour(20), None, partial(grb.tspDFJModel, 20), 128, 6
    if have("ortools", "pyomo"):
        from pyepo.model import omo, ort

        yield "32x2 knapsack, SCIP", knapsack, None, partial(ort.knapsackModel, *weights), 128, 6
        cp_sat = partial(ort.knapsackCpModel, (100 * weights[0]).round(), 100 * weights[1])
        yield "32x2 knapsack, CP-SAT", knapsack, None, cp_sat, 128, 6
        yield (
            "20-city tour, HiGHS",
            generate.tour(20),
            None,
            partial(omo.tspGGModel, 20, "appsi_highs"),
            16,
            2,
        )


def run(options):
    if not have("torch", "pyepo", "gurobipy"):
        return
    import pyepo
    from pyepo_race import generated, race

    from secateur import learn

    load_lp_kernels()
    columns = "PyEPO", "Secateur", "speed-up", "test regret: PyEPO, Secateur"
    table(
        "SPO+: time a sample and epoch, true optima included", "Problem, PyEPO's solver", *columns
    )
    for name, problem, backend, solver, examples, epochs in cases(options.quick):
        if wanted(options, name):
            ours = partial(learn.SPOPlus, problem, backend=backend)
            theirs = lambda solver, data: pyepo.func.SPOPlus(solver)  # noqa: E731
            data = generated(problem, examples)
            row(
                name,
                *race(
                    problem, data, examples, epochs, ours, solver, theirs, ["costs", "sols", "objs"]
                ),
            )
