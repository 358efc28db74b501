"""RecourseLoss against a loop on warm HiGHS models; and a problem for each example against one."""

import numpy as np
from report import duration, have, load_lp_kernels, ratio, row, table, timed, wanted

import secateur as sc
from secateur import generate

BATCH = 32


def supply(sources, sinks, count):
    """Ship before the demand is known, and then pay for what is short or to spare."""
    from scipy import sparse

    plain, eye = generate.transport(sources, sinks), sparse.eye_array(sinks)
    data, slack = plain.defaults, sparse.vstack([sparse.csr_array((sources, sinks)), eye])
    A = sparse.hstack([plain.A, slack, -slack])
    problem = sc.LinearProblem(np.r_[data.cost, np.repeat([40, 2], sinks)], A)
    sides = {"row_lower": data.row_lower[:sources], "row_upper": data.row_upper[:sources]}
    maps = {f: sc.AffineMap(np.r_[a, np.zeros(sinks)], {"demand": slack}) for f, a in sides.items()}
    usual = data.row_lower[sources:]
    problem = problem.with_parameters([sc.Parameter("demand", usual)], maps)
    true = usual * np.random.default_rng(0).lognormal(0, 0.3, (count, sinks))
    return problem, "demand", np.arange(problem.size) < plain.size, true, {}


def dispatch(side, count):
    """Schedule the cheaper plants before the wind is known."""
    problem, data = generate.power_grid(side, count)
    cost = problem.defaults.cost
    first = (cost > 0) & (cost < np.median(cost[(cost > 0) & (cost < 1000)]) - 10)
    return problem, "wind", first, data["wind"], {"load": data["load"]}


class Loop:
    """What a user could write: a warm model for each stage, and a solve with the first's basis."""

    def __init__(self, problem, target, first):
        import highspy

        self.problem, self.target = problem, target
        self.first, self.models = first.nonzero()[0], [highspy.Highs(), highspy.Highs()]
        (m, n), A, data = problem.A.shape, problem.A, problem.defaults
        self.rows, self.columns = np.arange(m, dtype=np.int32), np.arange(n, dtype=np.int32)
        for model in self.models:
            model.setOptionValue("output_flag", False)
            model.setOptionValue("presolve", "off")
            model.addVars(n, data.lower, data.upper)
            model.changeColsCost(n, self.columns, data.cost)
            model.addRows(m, data.row_lower, data.row_upper, A.nnz, A.indptr, A.indices, A.data)

    def limits(self, values, known):
        data = self.problem.data(self.problem.instances({self.target: values, **known}).merged())
        return [np.broadcast_to(a, (len(values), a.shape[-1])).copy() for a in data.limits]

    def solve(self, model, row_lower, row_upper, lower, upper):
        model.changeRowsBounds(len(self.rows), self.rows, row_lower, row_upper)
        model.changeColsBounds(len(self.columns), self.columns, lower, upper)
        model.run()
        return model.getSolution()

    def __call__(self, predicted, true, known):
        """Return each example's cost in the end, and its gradient."""
        (plan, recourse), first = self.models, self.first
        planned, actual = self.limits(predicted, known), self.limits(true, known)
        costs, by_sides = np.empty(len(true)), np.empty_like(planned[0])
        cotangent, at_upper = np.zeros_like(planned[2]), np.empty(planned[2].shape, bool)
        for index in range(len(true)):
            x = np.array(self.solve(plan, *(a[index] for a in planned)).col_value)
            actual[2][index, first] = actual[3][index, first] = x[first]
            rates = self.solve(recourse, *(a[index] for a in actual)).col_dual
            costs[index], cotangent[index, first] = (
                recourse.getObjectiveValue(),
                np.take(rates, first),
            )
            basic = plan.getBasicVariables()[1]
            force = np.where(basic >= 0, cotangent[index].take(basic, mode="clip"), 0.0)
            by_sides[index] = plan.getBasisTransposeSolve(force)[1]
            at_upper[index] = x == planned[3][index]
        weights = {
            "row_lower": by_sides,
            "upper": (cotangent - by_sides @ self.problem.A) * at_upper,
        }
        return costs, self.problem.pull_back(self.target, weights, {})


def race(name, case, epochs):
    """Both see the same predictions, which close in on a shrunken truth over the epochs."""
    import torch

    from secateur import learn

    problem, target, first, true, known = case
    random, usual = np.random.default_rng(1), true.mean(axis=0)
    steps = []
    for epoch in range(epochs):
        noise = random.lognormal(0, 0.2 / (1 + epoch), true.shape)
        predicted = (usual + true) / 2 * noise
        for rows in np.array_split(random.permutation(len(true)), max(len(true) // BATCH, 1)):
            steps.append((predicted[rows], true[rows], {n: a[rows] for n, a in known.items()}))

    def with_loop():
        loop = Loop(problem, target, first)
        return [loop(*step) for step in steps][-1]

    def with_secateur():
        loss = learn.RecourseLoss(problem, target, first, reduction="sum")
        for predicted, truth, given in steps:
            leaf = torch.tensor(predicted, requires_grad=True)
            value = loss(leaf, truth, known=given)
            value.backward()
        return value.item(), leaf.grad.numpy()

    (theirs, (costs, slopes)), (ours, (value, gradient)) = timed(with_loop), timed(with_secateur)
    best = sc.Solver(problem).solve_batch({target: steps[-1][1], **steps[-1][2]}).objective
    count = epochs * len(true)
    row(
        f"{name}, {problem.A.shape[0]} x {problem.size}",
        *(duration(seconds / count) for seconds in (theirs, ours)),
        ratio(theirs / ours),
        f"{abs((costs - best).sum() - value) / costs.sum():.0e}",
        f"{abs(gradient - slopes).max() / max(abs(slopes).max(), 1e-9):.0e}",
    )


MAKERS = {
    "knapsacks": lambda size, seed: generate.knapsack(size, 1, seed),
    "grids": lambda size, seed: generate.grid(4, size // 7 + 1, seed=seed),
    "LPs": lambda size, seed: generate.transport(4, size // 4, seed),
}


def structures(kind, method, count, epochs):
    """Train one linear model for all entries: on sizes from 20 to 60, and on one problem of 40."""
    import psutil
    import torch

    from secateur import learn

    random, seconds = np.random.default_rng(0), []
    problems = [MAKERS[kind](int(random.integers(20, 61)), seed) for seed in range(count)]
    for problem in (MAKERS[kind](40, 0), problems):
        sizes = [one.size for one in (problem if problem is problems else [problem] * count)]
        features = [random.normal(size=(size, 5)) for size in sizes]
        costs = [np.exp(x.sum(axis=1) / 4) * random.uniform(0.5, 1.5, len(x)) for x in features]
        if problem is not problems:
            features, costs = np.array(features), np.array(costs)

        def train(problem=problem, features=features, costs=costs, epochs=epochs):
            torch.manual_seed(0)
            model = torch.nn.Sequential(torch.nn.Linear(5, 1), torch.nn.Flatten())
            loss = getattr(learn, method)(problem)
            learn.fit(model, loss, features, costs, epochs, progress=False)
            return loss

        if problem is not problems:
            train(features=features[:BATCH], costs=costs[:BATCH], epochs=1)  # Loads the kernels.
        before = psutil.Process().memory_info().rss
        spent, _loss = timed(train)
        seconds.append(spent / count / epochs)
    grown = (psutil.Process().memory_info().rss - before) / 2**20
    cells = *map(duration, seconds), ratio(seconds[1] / seconds[0]), f"{max(grown, 0):.0f} MB"
    row(f"{count:,} {kind}", method, *cells)


def run(options):
    if not have("torch", "highspy", "psutil"):
        return
    load_lp_kernels()
    count, epochs = (8, 1) if options.quick else (512, 10)
    cases = {
        "newsvendor": lambda: supply(1, 1, count),
        "supply": lambda: supply(5, 20, count),
        "large supply": lambda: supply(20, 60, count // 2),
        "dispatch": lambda: dispatch(10, count),
        "large dispatch": lambda: dispatch(10 if options.quick else 30, count // 4),
    }
    columns = "Warm HiGHS loop", "Secateur", "speed-up", "difference in regret", "in gradient"
    table("RecourseLoss with its gradient: time a sample", "Problem", *columns)
    for name, case in cases.items():
        if wanted(options, name):
            race(name, case(), epochs)
    columns = "Method", "One problem", "A problem each", "ratio", "memory taken"
    table("fit for 20 epochs, opening the solvers included: time a sample", "Problems", *columns)
    for kind, method, count in [
        ("knapsacks", "SPOPlus", 10_000),
        ("knapsacks", "SPOPlus", 1000),
        ("grids", "SPOPlus", 1000),
        ("LPs", "SPOPlus", 250),
        ("knapsacks", "QPLayer", 250),
    ]:
        if wanted(options, kind):
            structures(kind, method, *((8, 1) if options.quick else (count, 20)))
