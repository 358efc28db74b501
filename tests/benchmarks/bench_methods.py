"""Every solver-only method against PyEPO with Gurobi: equal values and gradients, then speed."""

from functools import partial

from report import have, row, table, wanted

from secateur import generate
from support import DATA


def methods():
    """Map a name to ours, PyEPO's, the labels that it takes, and whether it is deterministic."""
    from pyepo import func

    from secateur import learn

    def peer(kind, pooled=False, **settings):
        return lambda solver, data: kind(
            solver, **settings, **({"dataset": data} if pooled else {})
        )

    noise, pool = {"sigma": 0.5, "samples": 10}, {"pool_size": 10**6}
    their_noise = {"sigma": 0.5, "n_samples": 10}
    ranked = ["costs", ""]  # They need the data set for their pool, but take only the costs.
    return {
        "SPO+": (learn.SPOPlus, peer(func.SPOPlus), ["costs", "sols", "objs"], True),
        "PG": (
            partial(learn.PerturbationGradient, step=0.5),
            peer(func.PG, sigma=0.5),
            ["costs"],
            True,
        ),
        "blackbox": (partial(learn.BlackboxLayer, step=10), peer(func.DBB), None, True),
        "negative identity": (learn.NegativeIdentityLayer, peer(func.NID), None, True),
        "NCE": (partial(learn.NCE, centred=False, **pool), peer(func.NCE, True), ["sols"], True),
        "MAP": (partial(learn.MAP, centred=False, **pool), peer(func.CMAP, True), ["sols"], True),
        "pointwise": (
            partial(learn.PointwiseRanking, **pool),
            peer(func.ptLTR, True),
            ranked,
            True,
        ),
        "pairwise": (
            partial(learn.PairwiseRanking, margin=0, **pool),
            peer(func.prLTR, True),
            ranked,
            True,
        ),
        "listwise": (
            partial(learn.ListwiseRanking, temperature=1, **pool),
            peer(func.lsLTR, True),
            ranked,
            True,
        ),
        "Frank-Wolfe layer": (
            partial(learn.FrankWolfeLayer, strength=1),
            peer(func.RFWO, max_iter=200),
            None,
            True,
        ),
        "Frank-Wolfe loss": (
            partial(learn.FrankWolfeFenchelYoung, strength=1),
            peer(func.RFY, max_iter=200),
            ["sols"],
            True,
        ),
        "perturbed": (
            partial(learn.PerturbedLayer, **noise),
            peer(func.DPO, **their_noise),
            None,
            False,
        ),
        "Fenchel-Young": (
            partial(learn.FenchelYoung, **noise),
            peer(func.PFY, **their_noise),
            ["sols"],
            False,
        ),
        "I-MLE": (
            partial(learn.ImplicitMLELayer, step=10, **noise),
            peer(func.IMLE, **their_noise),
            None,
            False,
        ),
        "AI-MLE": (
            partial(learn.AdaptiveImplicitMLELayer, **noise),
            peer(func.AIMLE, **their_noise),
            None,
            False,
        ),
    }


def cross_check(options):
    import torch
    from pyepo_race import gurobi_model, pyepo_step, secateur_step

    problems = generate.grid(3, 3).as_linear(), generate.matching(3)
    table("Largest difference from PyEPO in value or gradient, relative", "Method", "min", "max")
    for name, (ours, theirs, labels, deterministic) in methods().items():
        if not (deterministic and wanted(options, name)):
            continue
        gaps = []
        for problem in problems:
            guess, costs = torch.rand(
                2, 8, problem.size, generator=torch.Generator().manual_seed(0)
            )
            rows, results = torch.arange(8), []
            peer_step = pyepo_step(partial(gurobi_model, problem), theirs, labels, costs, costs)
            for step in (secateur_step(ours(problem), costs), peer_step):
                value = step(guess.requires_grad_(), rows)
                results.append((value.detach(), *torch.autograd.grad(value, guess)))
            gaps.append(
                max(
                    float((a - b).abs().max() / b.abs().max())
                    for a, b in zip(*results, strict=True)
                )
            )
        row(name, *(f"{gap:.0e}" for gap in gaps))
        assert max(gaps) < (0.02 if "Wolfe" in name else 1e-4), name


def run(options):
    if not have("torch", "pyepo", "gurobipy"):
        return
    from pyepo.model import grb
    from pyepo_race import generated, gurobi_model, icon_knapsack, race

    cross_check(options)
    if options.quick:
        return
    grid, matching = generate.grid(12, 12), generate.matching(15)
    tasks = {
        "12x12 grid": (grid, generated(grid, 96), partial(grb.shortestPathModel, (12, 12))),
        "15x15 matching": (matching, generated(matching, 96), partial(gurobi_model, matching)),
    }
    if DATA.is_dir():
        knapsack, data = icon_knapsack(96)
        tasks["ICON knapsack"] = knapsack, data, partial(gurobi_model, knapsack)
    for title, (problem, data, solver) in tasks.items():
        columns = "PyEPO", "Secateur", "speed-up", "test regret: PyEPO, Secateur"
        table(f"{title}: time a sample and epoch", "Method", *columns)
        for name, (ours, theirs, labels, deterministic) in methods().items():
            if wanted(options, name):
                size = (32, 1) if "Wolfe" in name else (96, 8 if deterministic else 2)
                row(
                    name,
                    *race(problem, data, *size, partial(ours, problem), solver, theirs, labels),
                )
