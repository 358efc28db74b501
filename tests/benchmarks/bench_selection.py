"""Greedy selection against apricot and submodlib; the coverage layer against unrolled autograd.

Every side starts from data in the form that it likes best, and builds its own objects on the
clock. apricot compiles its kernels anew in each fit; here they are compiled once, off the clock.
"""

import functools
from time import perf_counter

import numpy as np
from report import duration, have, ratio, row, table, timed, wanted
from scipy import sparse

import secateur as sc


def similarities(random, items):
    points = random.normal(size=(items, 8)) + 2 * random.normal(size=(20, 8)).repeat(items // 20, 0)
    squares = (points**2).sum(axis=1)
    return np.exp(-abs(squares[:, None] + squares - 2 * points @ points.T) / 32)


def sets(random, items):
    """Sets of log-normal sizes, ten on average, among a fifth as many targets."""
    owners = np.arange(items).repeat(np.ceil(random.lognormal(1.75, 1, items)).astype(int))
    members = random.integers(items // 5, size=len(owners))
    places = owners.astype(np.int32), members.astype(np.int32)
    return sparse.csr_matrix((np.ones(len(owners)), places), (items, items // 5)).sign()


def chances(random, items, targets):
    """Budget allocation, as in Wilder et al.: up to 0.2 on a tenth of the pairs."""
    return random.uniform(0, 0.2, (items, targets)) * (random.random((items, targets)) < 0.1)


def maximise(function, budget):
    return [item for item, _ in function.maximize(budget, "LazyGreedy", show_progress=False)]


def peers(kind, matrix, weights, budget):
    """Return a call for each peer that has this objective."""
    import apricot
    import submodlib

    items, targets = matrix.shape
    if kind is sc.FacilityLocation:
        kernel = np.ascontiguousarray(matrix.T, dtype=np.float32)
        return {
            "submodlib": lambda: maximise(
                submodlib.FacilityLocationFunction(items, "dense", separate_rep=False, sijs=kernel),
                budget,
            ),
            "apricot": lambda: (
                apricot.FacilityLocationSelection(budget, "precomputed", optimizer="lazy")
                .fit(matrix)
                .ranking
            ),
        }
    weights = weights.tolist()
    if sparse.issparse(matrix):
        members = [set(part.tolist()) for part in np.split(matrix.indices, matrix.indptr[1:-1])]
        return {
            "submodlib": lambda: maximise(
                submodlib.SetCoverFunction(items, members, targets, weights), budget
            ),
            "apricot": lambda: (
                apricot.MaxCoverageSelection(budget, optimizer="lazy").fit(matrix).ranking
            ),
        }
    lists = matrix.tolist()
    return {
        "submodlib": lambda: maximise(
            submodlib.ProbabilisticSetCoverFunction(items, lists, targets, weights), budget
        )
    }


def compile_apricot_once():
    from apricot.functions import facilityLocation, maxCoverage

    for module in facilityLocation, maxCoverage:
        for name in dir(module):
            if name.startswith("calculate_gains"):
                setattr(module, name, functools.cache(getattr(module, name)))


def score(problem, items, **given):
    return problem.objective(np.bincount(items, minlength=problem.size), problem.instance(given))


def fastest(call, repeats):
    """Return the least time of some calls after a first one, and the result."""
    call()
    return min((timed(call) for _ in range(repeats)), key=lambda pair: pair[0])


def one_solve(options):
    random = np.random.default_rng(0)
    small, large, budget = (100, 400, 5) if options.quick else (1000, 100_000, 50)
    cases = [
        ("Facility location", sc.FacilityLocation, similarities(random, small)),
        ("Probabilistic coverage", sc.Coverage, chances(random, small, 500)),
        ("Probabilistic coverage", sc.Coverage, chances(random, large, 50)),
        ("Set coverage, sparse", sc.Coverage, sets(random, small)),
        ("Set coverage, sparse", sc.Coverage, sets(random, large)),
    ]
    columns = "apricot", "submodlib", "Secateur", "speed-up", "objective over the peer's"
    table(f"One greedy solve for {budget} items, set-up included", "Problem", "Size", *columns)
    for name, kind, matrix in cases:
        repeats = 5 if matrix.shape[0] == small else 1
        calls = peers(kind, matrix, np.ones(matrix.shape[1]), budget)
        theirs = {peer: fastest(call, repeats) for peer, call in calls.items()}
        seconds, ours = fastest(lambda k=kind, m=matrix: sc.Solver(k(m, budget)).solve(), repeats)
        best, items = min(theirs.values(), key=lambda pair: pair[0])
        row(
            name,
            "{:,} x {:,}".format(*matrix.shape),
            *(duration(theirs[peer][0]) if peer in theirs else "lacks it" for peer in columns[:2]),
            duration(seconds),
            ratio(best / seconds),
            f"{ours.objective / score(kind(matrix, budget), items):.4f}",
        )


def streams(options):
    random = np.random.default_rng(1)
    small, large, budget, rounds = (100, 200, 5, 6) if options.quick else (1000, 20_000, 20, 60)
    popular = chances(random, large, 50) * random.random((large, 1)) ** 8
    cases = [
        ("Facility location", sc.FacilityLocation, similarities(random, small), "similarities"),
        ("Coverage", sc.Coverage, chances(random, small, 500), "probabilities"),
        ("Coverage", sc.Coverage, chances(random, small, 500), "weights"),
        ("Coverage, few popular items", sc.Coverage, popular, "weights"),
    ]
    columns = "faster peer", "Solver", "Pruner", "speed-up", "least objective over the peer's"
    table(f"A stream of {rounds}, drifting 2% a round: time a solve", "Problem", "Drifts", *columns)
    for name, kind, matrix, drifting in cases:
        problem = kind(matrix, budget)
        values = problem.instance({})

        def solver_of(make, kind=kind, matrix=matrix):
            return make(kind(matrix, budget))

        solver_of(sc.Solver).solve()
        spent, solvers = np.zeros(2), [None, None]
        for side, make in enumerate((sc.Solver, sc.Pruner)):
            spent[side], solvers[side] = timed(solver_of, make)
        theirs, shares = {}, []
        for round_number in range(rounds):
            moved = values[drifting] * random.normal(1, 0.02, values[drifting].shape)
            values[drifting] = np.minimum(moved, problem.parameter(drifting).high)
            given = {drifting: values[drifting]}
            orders = []
            for side in (0, 1):
                started = perf_counter()
                orders.append(solvers[side].solve(given).order)
                spent[side] += perf_counter() - started
            assert np.array_equal(*orders)
            if round_number % 10 == 0:  # The peers learn nothing, so a sample gives their mean.
                calls = peers(kind, values[problem.matrix_name], values["weights"], budget)
                for peer, call in calls.items():
                    seconds, items = fastest(call, 1)
                    theirs.setdefault(peer, []).append(seconds)
                    shares.append(
                        score(problem, orders[1], **given) / score(problem, items, **given)
                    )
        best = min(map(np.mean, theirs.values()))
        row(
            "{}, {:,} x {:,}".format(name, *matrix.shape),
            drifting,
            *map(duration, (best, *spent / rounds)),
            ratio(best * rounds / spent[1]),
            f"{min(shares):.4f}",
        )


def unrolled(probabilities, budget, gamma, steps, rate):
    """Projected ascent on the layer's objective, for autograd to differentiate."""
    import torch

    x = probabilities.new_zeros(probabilities.shape[:2])
    alone = probabilities.sum(dim=2)
    if gamma is None:  # The layer's default.
        covered = alone.topk(budget).values.sum(dim=1, keepdim=True)
        gamma = covered.clamp(max=probabilities.shape[2]) / (2 * budget**2)
    for step in range(steps):
        if step:
            fails = 1 - x[..., None] * probabilities
            slope = ((probabilities / fails) @ fails.prod(dim=1)[..., None])[..., 0]
        else:
            slope = alone
        y = x + rate / (2 * gamma) * (slope - 2 * gamma * x)
        with torch.no_grad():  # The sum is linear in the shift between these knots.
            knots = torch.cat([y, y - 1, 0 * y[:, :1]], dim=1).clamp(min=0)
            fits = (y[:, None] - knots[..., None]).clamp(0, 1).sum(dim=2) <= budget
            knot = knots.where(fits, torch.inf).amin(dim=1, keepdim=True)
            full = y - 1 >= knot
            free = (y >= knot) & ~full
        excess = (y * free + full).sum(dim=1, keepdim=True) - budget
        shift = (excess / free.sum(dim=1, keepdim=True).clamp(min=1)).clamp(min=0)
        x = (y - shift).clamp(0, 1)
    return x


def layer_cases(options):
    import torch

    from secateur import learn

    random = np.random.default_rng(2)
    count, items, targets, budget = (2, 20, 40, 3) if options.quick else (16, 100, 500, 10)
    data = np.array([chances(random, items, targets) for _ in range(count)])
    problem = sc.Coverage(data[0], budget)
    instances = problem.instances({"probabilities": data})
    predicted = torch.tensor(data, dtype=torch.float32, requires_grad=True)
    cotangent = torch.tensor(random.normal(size=(count, items)), dtype=torch.float32)

    def both_passes(forward, size=count):
        parts = zip(predicted.detach().split(size), cotangent.split(size), strict=True)
        return torch.cat(
            [torch.autograd.grad(forward(p.requires_grad_()), p, c)[0] for p, c in parts]
        )

    columns = "Unrolled until", "steps", "unrolled", "Secateur", "speed-up", "gradient error"
    title = f"Coverage layer, {items} x {targets}, forward and backward: time an instance"
    table(f"{title}. Unrolling has its best rate and batch size", "gamma", *columns)
    for gamma in None, 2.5, 0.5:
        layer = learn.CoverageLayer(problem, gamma)
        ours, gradient = fastest(functools.partial(both_passes, layer), 5)
        exact = layer(predicted).detach()

        def quality(x):
            return problem.objectives(x.double().numpy(), instances).mean()

        standards = {
            "coverage is within 0.1%": lambda x, e=exact: abs(quality(x) / quality(e) - 1) < 1e-3,
            "x is within 0.001": lambda x, e=exact: (x - e).abs().max() < 1e-3,
        }
        standards["the same, but at least the published 10 steps"] = standards["x is within 0.001"]
        for standard, met in standards.items():
            forwards = (
                functools.partial(unrolled, budget=budget, gamma=gamma, steps=n, rate=rate)
                for n in (*range(10 if "10 steps" in standard else 1, 13), 15, 20, 30, 50, 100)
                for rate in (0.5, 0.75, 1, 1.25, 1.5)
            )
            forward = next((f for f in forwards if met(f(predicted.detach()))), None)
            if forward is None:
                row(gamma or "default", standard, "over 100", "", duration(ours / count), "", "")
                continue
            theirs, estimate = min(
                (
                    fastest(functools.partial(both_passes, forward, size), 3)
                    for size in (1, 4, count)
                ),
                key=lambda pair: pair[0],
            )
            row(
                gamma or "default",
                standard,
                forward.keywords["steps"],
                duration(theirs / count),
                duration(ours / count),
                ratio(theirs / ours),
                f"{(estimate - gradient).norm() / gradient.norm():.1%}",
            )


def run(options):
    if (wanted(options, "greedy") or wanted(options, "stream")) and have("apricot", "submodlib"):
        compile_apricot_once()
        if wanted(options, "greedy"):
            one_solve(options)
        if wanted(options, "stream"):
            streams(options)
    if wanted(options, "layer") and have("torch"):
        layer_cases(options)
