"""Examples with a problem each, against the same examples taken one at a time."""

import copy
import pickle

import numpy as np
import pytest
import torch

import secateur as sc
from secateur import generate, learn
from secateur.learn.engine import oracles

KNAPSACKS = [generate.knapsack(size, 1 + size % 2, seed=size) for size in (6, 11, 8, 9)]
GRAPHS = [generate.grid(*shape, two_way=True) for shape in ((2, 2), (3, 4), (2, 4), (3, 3))]
PORTFOLIOS = [generate.portfolio(size, seed=size) for size in (12, 16, 13)]


def draw(problems, seed, target="cost", low=0.5):
    random = np.random.default_rng(seed)
    return [random.uniform(low, 3, one.parameter(target).shape) for one in problems]


def leaves(arrays):
    return [torch.tensor(array, requires_grad=True) for array in arrays]


def as_loss(method):
    if isinstance(method, learn.loss.Loss):
        return method
    return learn.DecisionLoss(method, prediction_weight=0.0)


SETTINGS = {
    "TwoStage": {},
    "SPOPlus": {},
    "PerturbationGradient": {"step": 0.6},
    "MAP": {},
    "ListwiseRanking": {"temperature": 2.0},
    "CaVE": {},
    "FrankWolfeFenchelYoung": {"strength": 1.0},
    "FrankWolfeLayer": {"strength": 1.0},
    "BlackboxLayer": {"step": 2.0},
    "NegativeIdentityLayer": {"normalize": True},
    "QPLayer": {"gamma": 1.0},
}
CASES = [
    *((name, problems, "cost") for name in SETTINGS for problems in (KNAPSACKS, GRAPHS)),
    *((name, PORTFOLIOS, "returns") for name in ("SPOPlus", "QPLayer", "TwoStage")),
]


@pytest.mark.parametrize(("name", "problems", "target"), CASES)
def test_values_and_gradients_are_those_of_each_problem_alone(name, problems, target):
    def make(problem):
        return as_loss(getattr(learn, name)(problem, target=target, **SETTINGS[name]))

    predicted, true = draw(problems, 0, target, low=-0.3), draw(problems, 1, target)
    together, alone = leaves(predicted), leaves(predicted)
    value = make(problems)(together, true)
    expected = sum(make(p)(a, t) for p, a, t in zip(problems, alone, true, strict=True)) / len(true)
    assert value.item() == pytest.approx(expected.item())
    (value + expected).backward()
    assert any(one.grad.any() for one in alone)
    for ours, theirs in zip(together, alone, strict=True):
        assert ours.grad.numpy() == pytest.approx(theirs.grad.numpy(), abs=1e-8)


@pytest.mark.parametrize("layer", [learn.BlackboxLayer, learn.QPLayer, learn.MIPLayer])
def test_a_layer_answers_in_the_form_that_it_was_given(layer):
    places = [2, 0, 2, 1]
    problems = [KNAPSACKS[place] for place in places]
    values = leaves(draw(problems, 0))
    settings = {} if layer is learn.BlackboxLayer else {"gamma": 1.0}
    expected = [layer(p, **settings)(v) for p, v in zip(problems, values, strict=True)]
    method, pad = layer(KNAPSACKS, **settings), torch.nn.utils.rnn.pad_sequence
    torch.testing.assert_close(method(values, problem=places), expected)
    torch.testing.assert_close(method(torch.cat(values), problem=places), torch.cat(expected))
    rubbish = pad(values, batch_first=True, padding_value=np.nan)
    torch.testing.assert_close(method(rubbish, problem=places), pad(expected, batch_first=True))


@pytest.mark.parametrize(
    ("problems", "arguments"),
    [
        (KNAPSACKS, {}),
        (GRAPHS, {"ties": "worst"}),
        (KNAPSACKS, {"solver_arguments": {"budget": 1, "workers": 2}}),
        (PORTFOLIOS, {"target": "returns"}),
    ],
)
def test_regret_is_that_of_each_problem_alone(problems, arguments):
    target = arguments.get("target", "cost")
    predicted, true = [v.round() for v in draw(problems, 0, target)], draw(problems, 1, target)
    each = zip(problems, predicted, true, strict=True)
    expected = np.concatenate([learn.regret(*one, **arguments) for one in each])
    assert learn.regret(problems, predicted, true, **arguments) == pytest.approx(expected)
    assert expected.any()


def test_objectives_count_each_problems_constant():
    problems = [sc.LinearProblem(np.ones(n), upper=1, offset=10.0 * n) for n in (1, 3)]
    true = [[-2.0], [1.0, -1.0, 4.0]]
    assert learn.true_objective(problems, true, true) == pytest.approx([8, 29])
    given = learn.true_objective(problems, true=true, decisions=[[0], [1, 0, 1]])
    assert given == pytest.approx([10, 35])


def test_two_stages_take_a_list_of_problems():
    def newsvendor(items):
        names = [f"{kind}[{i}]" for kind in ("order", "short") for i in range(items)]
        A = np.hstack([np.eye(items)] * 2)
        return sc.LinearProblem(np.repeat([1, 5], items), A, 0, names=names)

    problems, arguments = [newsvendor(1), newsvendor(2)], {"first_stage": "order"}
    predicted, true = leaves([[3.0], [1.0, 6.0]]), [[2.0], [2.0, 4.0]]
    assert learn.regret(problems, predicted, true, "row_lower", **arguments) == pytest.approx(
        [1, 6]
    )
    learn.RecourseLoss(problems, "row_lower", reduction="sum", **arguments)(
        predicted, true
    ).backward()
    assert torch.cat([one.grad for one in predicted]).tolist() == pytest.approx([1, -4, 1])


def knapsack_data(count, unit=1.0):
    """Return knapsacks of many sizes, each item's features, and values that are cubic in those."""
    random = np.random.default_rng(0)
    problems = [generate.knapsack(int(random.integers(6, 25)), 1, seed) for seed in range(count)]
    features = [random.normal(size=(problem.size, 3)) for problem in problems]
    return problems, features, [unit * (0.2 + np.exp(x @ [1.0, -0.8, 0.3])) for x in features]


class Relative(torch.nn.Linear):
    """A model in which an example's rows affect each other."""

    def forward(self, rows):
        return super().forward(rows - rows.mean(dim=0))


@pytest.mark.parametrize(
    ("kind", "method", "unit"),
    [
        (torch.nn.Linear, learn.SPOPlus, 1e4),
        (torch.nn.Linear, learn.FenchelYoung, 1e-4),
        (torch.nn.Linear, learn.PerturbedLayer, 1.0),
        (Relative, learn.SPOPlus, 1.0),
    ],
)
def test_fit_learns_and_validates_on_the_problems_that_follow(kind, method, unit):
    problems, features, values = knapsack_data(90, unit)
    torch.manual_seed(1)
    model = kind(3, 1)

    def regret():
        predicted = [model(torch.tensor(rows).float()) for rows in features[60:]]
        return learn.regret(problems[60:], predicted, values[60:]).mean()

    before, held_out = regret(), (features[60:], values[60:])
    history = learn.fit(
        model, method(problems), features[:60], values[:60], 8, 16, 0.05, validation=held_out
    )
    assert min(history.validation) == pytest.approx(regret())
    assert regret() < before / 4


def test_fit_imitates_resumes_and_notices_other_features(tmp_path):
    problems, features, values = knapsack_data(24)
    past = [sc.Solver(p).solve(cost=v).x for p, v in zip(problems, values, strict=True)]
    loss = pickle.loads(pickle.dumps(learn.FenchelYoung(problems, samples=2)))
    whole = torch.nn.Linear(3, 1)
    resumed = copy.deepcopy(whole)
    learn.fit(whole, loss, features, None, 3, decisions=past, checkpoint=tmp_path / "a")
    for epochs in (1, 3):
        learn.fit(resumed, loss, features, None, epochs, decisions=past, checkpoint=tmp_path / "b")
    assert torch.equal(whole.weight, resumed.weight)
    with pytest.raises(ValueError, match="another data set"):
        other = [2 * rows for rows in features]
        learn.fit(resumed, loss, other, None, 4, decisions=past, checkpoint=tmp_path / "b")


@pytest.mark.parametrize("kind", [torch.nn.Linear, Relative])
def test_compare_judges_on_the_test_problems(kind):
    problems, features, values = knapsack_data(24)
    methods = {"error": learn.TwoStage(problems), "spo": learn.SPOPlus(problems)}
    train, test = (features[:16], values[:16]), (features[16:], values[16:])
    tuned = kind is torch.nn.Linear
    table = learn.compare(
        lambda: kind(3, 1), methods, train, test, 1, epochs=2, tune_two_stage=tuned
    )
    for result in table.values():
        predicted = [result.models[0](torch.tensor(rows).float()) for rows in test[0]]
        expected = learn.regret(problems[16:], predicted, test[1], normalize=True).mean()
        assert result.regret[0] == pytest.approx(expected)
    if tuned:  # With so many rows, ridge is close to least squares.
        rows = np.concatenate(train[0])
        least = np.linalg.lstsq(np.c_[rows, np.ones(len(rows))], np.concatenate(train[1]))[0]
        assert table["error"].models[0].weight[0].tolist() == pytest.approx(least[:3], rel=0.2)


def test_a_data_loader_gives_padded_examples_and_their_places():
    problems, features, values = knapsack_data(32)
    pad = torch.nn.utils.rnn.pad_sequence
    rows, true = (
        pad(list(map(torch.tensor, part)), batch_first=True) for part in (features, values)
    )
    examples = [(x, y, {"problem": at}) for at, (x, y) in enumerate(zip(rows, true, strict=True))]
    torch.manual_seed(1)
    model = torch.nn.Sequential(torch.nn.Linear(3, 1), torch.nn.Flatten()).double()
    before = learn.regret(problems, model(rows), true).mean()
    loader = torch.utils.data.DataLoader(examples, batch_size=8)
    learn.fit(model, learn.SPOPlus(problems), loader, epochs=8, lr=0.05)
    assert learn.regret(problems, model(rows), true).mean() < before / 4


def test_open_solvers_stay_within_the_budget():
    problems, _, values = knapsack_data(60)
    loss = learn.SPOPlus(problems, budget=20 * oracles._SMALL)
    assert loss(values, values).item() == pytest.approx(0, abs=1e-9)
    assert 0 < len(loss.oracle._small) <= 10


def test_bad_input_names_its_cause():
    values, loss = draw(KNAPSACKS, 0), learn.SPOPlus(KNAPSACKS)
    infeasible = [
        *KNAPSACKS[:2],
        sc.LinearProblem(np.ones(8), np.ones((1, 8)), 9, upper=1, sense="max"),
    ]
    for call, complaint in [
        (lambda: loss(values[:2], values[:2]), "2 examples and 4 problems: pass problem="),
        (lambda: loss(values[::-1], values), r"predicted\[0\] has shape \(9,\), but .* needs 6"),
        (lambda: loss(values, values[:3]), "4 examples, but true has 3"),
        (lambda: loss(values, values, problem=[0, 1, 2, 4]), "must be at most 3"),
        (lambda: loss(values, values, problem=KNAPSACKS), "places in the list"),
        (lambda: loss(values, values, row_upper=3), "each problem holds its own numbers"),
        (lambda: learn.SPOPlus([]), "empty"),
        (lambda: learn.SPOPlus(KNAPSACKS + GRAPHS), "problem 4 of the list: its sense"),
        (lambda: learn.SPOPlus(KNAPSACKS, "upper"), "pass first_stage="),
        (lambda: learn.MAP(PORTFOLIOS, target="returns"), "only if the target is their cost"),
        (lambda: learn.regret(infeasible, values[:3], values[:3]), "instance 2 .* 'infeasible'"),
        (
            lambda: learn.fit(torch.nn.Linear(1, 1), loss, values[:3], values[:3]),
            "a problem for each",
        ),
    ]:
        with pytest.raises(ValueError, match=complaint):
            call()
