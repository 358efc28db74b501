"""A trained network inside a Pyomo model: `embed` and Secateur, against OMLT and HiGHS."""

import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from report import differing, duration, geometric_mean, have, ratio, row, table, timed, wanted

GAP, DAYS = 1e-4, 4
#: The inputs, and the hidden layers' widths.
SHAPES = [(6, (60,)), (4, (28, 28)), (10, (24, 24)), (7, (18, 18, 18)), (4, (16, 16, 16, 16))]
#: What an expert would set for such models. Both sides get them, in a table of its own.
LEAN = {
    "mip_heuristic_effort": 0.0,
    "mip_heuristic_run_rins": False,
    "mip_heuristic_run_rens": False,
    "mip_heuristic_run_root_reduced_cost": False,
    "mip_pscost_minreliable": 0,
    "mip_allow_cut_separation_at_nodes": False,
    "mip_allow_restart": False,
}


def trained(inputs, widths, seed):
    """Fit a network to a response with several peaks."""
    from sklearn.neural_network import MLPRegressor

    random = np.random.default_rng(seed)
    x, (waves, phases) = random.random((2000, inputs)), random.normal(size=(2, inputs, 4))
    y = np.sin(3 * x @ waves / np.sqrt(inputs / 2) + phases[0]).sum(axis=1)
    network = MLPRegressor(learning_rate_init=0.01, max_iter=60, random_state=seed)
    network.set_params(hidden_layer_sizes=widths)
    with warnings.catch_warnings(action="ignore"):
        return network.fit(x, y)


def with_omlt(model, network):
    import pyomo.environ as pyo
    from omlt import OmltBlock
    from omlt.neuralnet import NetworkDefinition, ReluBigMFormulation
    from omlt.neuralnet.layer import DenseLayer, InputLayer

    definition = NetworkDefinition(scaled_input_bounds={i: x.bounds for i, x in model.x.items()})
    definition.add_layer(last := InputLayer([len(model.x)]))
    for weights, biases in zip(network.coefs_, network.intercepts_, strict=True):
        kind = "linear" if weights is network.coefs_[-1] else "relu"
        layer = DenseLayer(last.output_size, [len(biases)], weights, biases, activation=kind)
        definition.add_layer(layer)
        definition.add_edge(last, last := layer)
    model.net = OmltBlock()
    model.net.build_formulation(ReluBigMFormulation(definition))
    model.link = pyo.Constraint(model.x.index_set(), rule=lambda m, i: m.net.inputs[i] == m.x[i])
    return pyo.SolverFactory("appsi_highs")


def with_secateur(model, network):
    import pyomo.environ as pyo

    import secateur_pyomo  # noqa: F401
    from secateur_omlt import embed

    model.net = embed(network, model.x, subject_to=getattr(model, "budget", ()))
    return pyo.SolverFactory("secateur", backend="highs")


def days(embedding, network, prices, budget, settings):
    """Build the model, then maximise the response less the inputs' cost at each day's prices."""
    import pyomo.environ as pyo

    model, inputs = pyo.ConcreteModel(), range(prices.shape[1])
    model.x = pyo.Var(inputs, bounds=(0, 1))
    model.price = pyo.Param(inputs, initialize=0, mutable=True)
    if budget:
        model.budget = pyo.Constraint(expr=sum(model.x.values()) <= 0.4 * len(inputs))
    solver = embedding(model, network)
    for name, value in ({"mip_rel_gap": GAP, "threads": 1} | settings).items():
        solver.options[name] = value
    cost = pyo.summation(model.price, model.x)
    model.gain = pyo.Objective(expr=model.net.outputs[0] - cost, sense=pyo.maximize)
    for price in prices:
        model.price.store_values(dict(enumerate(price.tolist())))
        pyo.assert_optimal_termination(solver.solve(model))
        x = np.array([variable.value for variable in model.x.values()])
        yield network.predict([x])[0] - price @ x


def race(embedding, *task):
    """Return the seconds to the first answer and to the last, and the real network's objectives."""
    answers = days(embedding, *task)
    # A new Secateur solver inherits what its thread has learned on earlier models.
    with ThreadPoolExecutor(1) as thread:
        first, answer = thread.submit(timed, next, answers).result()
        rest, others = thread.submit(timed, list, answers).result()
    return np.array([first, first + rest]), [answer, *others]


def run(options):
    if not have("omlt", "sklearn"):
        return
    for embedding in with_omlt, with_secateur:  # Imports and kernels, off the clock.
        race(embedding, trained(2, (4, 4), 0), np.ones((2, 2)), True, {})
    compare(options, "its default settings", {})
    compare(options, "lean settings", LEAN)


def compare(options, label, settings):
    spans = "First solve", f"{DAYS} solves"
    columns = [f"{span}: {what}" for span in spans for what in ("OMLT", "Secateur", "speed-up")]
    title = f"An embedded network, building and tightening included; HiGHS with {label}"
    table(title, "Network", "Budget row", *columns, "Answers that differ")
    gains = []
    for seed, (inputs, widths) in enumerate([(2, (5, 5))] if options.quick else SHAPES, start=100):
        if not wanted(options, name := "-".join(map(str, (inputs, *widths, 1)))):
            continue
        network = trained(inputs, widths, seed)
        prices = np.random.default_rng(seed).uniform(0, 1, (DAYS, inputs))
        for budget in (False, True):
            slow, theirs = race(with_omlt, network, prices, budget, settings)
            fast, ours = race(with_secateur, network, prices, budget, settings)
            gains.append(slow / fast)
            cells = [(duration(a), duration(b), ratio(a / b)) for a, b in np.c_[slow, fast]]
            differ = differing(ours, theirs, 2 * GAP)
            row(name, "yes" if budget else "no", *cells[0], *cells[1], differ)
    first, whole = (ratio(geometric_mean(column)) for column in np.transpose(gains))
    row("Geometric mean", "", "", "", first, "", "", whole, "")
