import numpy as np
import pytest

from secateur.toolkit.expressions import ONE, RULES, Layout, apply, compile_sums

LAYOUT = Layout([("p", 0), ("p", 1), ("q", 0)], {"p": (2,), "q": ()})
P0, P1, Q = {0: 1.0}, {1: 1.0}, {2: 1.0}
BINARY = {"*", "/", "pow", "max", "min", "<", "<=", "==", "!="}


def test_an_unknown_function_is_named():
    with pytest.raises(ValueError, match="'cosine'"):
        apply("cosine", P0)


@pytest.mark.parametrize("rule", RULES)
def test_gradients_agree_with_differences(rule):
    first = {**apply("*", P0, Q), ONE: 1.1 if rule == "acosh" else 0.1}
    arguments = [first, {1: 0.5, 2: 0.5}, P0][: 3 if rule == "if" else 1 + (rule in BINARY)]
    formula = compile_sums([{**apply(rule, *arguments), 1: 2.0}, apply("*", first, P1)], LAYOUT)
    random = np.random.default_rng(0)
    values = {"p": random.uniform(0.2, 0.8, (5, 2)), "q": np.array(0.6)}
    weights = random.normal(size=(5, 2))
    for name, value in values.items():
        step = 1e-6 * random.normal(size=value.shape[1:])
        up, down = (formula(values | {name: value + sign * step}) for sign in (1, -1))
        expected = (weights * (up - down)).sum(axis=1) / 2
        found = np.dot(formula.pull_back(name, weights, values), step)
        assert found == pytest.approx(expected, rel=1e-5, abs=1e-12)


@pytest.mark.parametrize(
    ("sums", "affine"),
    [
        ([apply("*", P0, Q), apply("*", Q, P1)], "pq"),
        ([apply("*", P0, P1), Q], "q"),
        ([apply("/", P0, Q)], "p"),
        ([apply("*", apply("*", P0, Q), Q)], "p"),
        ([apply("*", apply("abs", P0), Q)], "q"),
        ([apply("if", Q, P0, P1)], "p"),
    ],
)
def test_affinity_is_judged_for_each_parameter(sums, affine):
    formula = compile_sums(sums, LAYOUT)
    assert "".join(filter(formula.is_affine_in, "pq")) == affine
