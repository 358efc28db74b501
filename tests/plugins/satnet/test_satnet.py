import copy
import io
from itertools import product

import numpy as np
import pytest
import torch

import secateur as sc
import secateur_satnet
from secateur import learn, testing
from secateur.problems.clauses import SoftClauses

GIVEN = torch.tensor([True, True, False])
PAIRS = torch.tensor([[0.0, 0, 0], [0, 1, 0], [1, 0, 0], [1, 1, 0]])


def drawn(variables, seed, batch=3):
    generator = torch.Generator().manual_seed(seed)
    probabilities, draws = torch.rand(2, batch, variables, generator=generator, dtype=torch.double)
    return probabilities.requires_grad_(), draws < 0.4


def with_clauses(layer, given):
    return lambda z, clauses: torch.func.functional_call(layer, {"clauses": clauses}, (z, given))


@pytest.mark.parametrize("sweeps", [1, 3, 40])
@pytest.mark.parametrize("shape", [(2, 3, 0), (5, 6, 3), (9, 4, 6)])
def test_gradients_match_finite_differences_whether_or_not_it_has_converged(shape, sweeps):
    layer = learn.SATNet(*shape, sweeps=sweeps, seed=sweeps).double()
    probabilities, given = drawn(shape[0], sweeps)
    given[0], given[1, 0] = True, True
    assert torch.autograd.gradcheck(with_clauses(layer, given), (probabilities, layer.clauses))


def test_gradients_at_whole_inputs_match_one_sided_differences():
    layer = learn.SATNet(6, 12, 4, seed=0).double()
    z = torch.tensor([0.0, 1, 1, 0, 0, 0], dtype=torch.double, requires_grad=True)
    given, inwards = torch.arange(6) < 3, torch.tensor([1.0, -2, -3, 0, 0, 0], dtype=torch.double)
    (gradient,) = torch.autograd.grad(here := layer(z, given)[3:].sum(), z)
    slope = (layer(z + 1e-8 * inwards, given)[3:].sum() - here) / 1e-8
    assert (gradient @ inwards).item() == pytest.approx(slope.item(), rel=1e-4) and slope != 0
    assert torch.autograd.gradcheck(with_clauses(layer, given), (z.detach(), layer.clauses))


@pytest.mark.parametrize("seed", range(3))
def test_many_sweeps_solve_the_semidefinite_program(seed):
    cp = pytest.importorskip("cvxpy")
    layer = learn.SATNet(6, 12, 2, sweeps=3000, seed=seed).double()
    couplings = (layer.clauses @ layer.clauses.T).numpy(force=True)
    gram = cp.Variable((9, 9), PSD=True)
    held = [cp.diag(gram) == 1, gram[0, 1] == -np.cos(0.8 * np.pi)]
    cp.Problem(cp.Minimize(cp.trace(couplings @ gram)), held).solve(cp.CLARABEL)
    found = layer([0.8, 0, 0, 0, 0, 0], np.arange(6) < 1).numpy(force=True)
    assert -np.cos(np.pi * found) == pytest.approx(gram.value[0, 1:7], abs=2e-3)


def test_the_objective_is_the_expected_weight_of_the_clauses():
    random, problem = np.random.default_rng(0), SoftClauses(3)
    clauses, x = random.normal(size=(4, 5)), random.random(3)
    expected = sum(
        np.where(bits, x, 1 - x).prod() * np.square(np.r_[1, 2 * bits - 1] @ clauses).sum()
        for bits in map(np.array, product((0, 1), repeat=3))
    )
    values = problem.instance({"couplings": clauses @ clauses.T})
    assert problem.objective(x, values) == pytest.approx(expected)


def test_it_learns_exclusive_or_which_needs_a_hidden_variable():
    layer, wanted = learn.SATNet(3, 8, 4, seed=0), torch.tensor([0.0, 1, 1, 0])
    optimizer = torch.optim.Adam(layer.parameters(), 0.05)
    for _ in range(100):
        optimizer.zero_grad()
        torch.nn.functional.binary_cross_entropy(layer(PAIRS, GIVEN)[:, 2], wanted).backward()
        optimizer.step()
    assert (layer(PAIRS, GIVEN)[:, 2] - wanted).abs().max() < 0.1


def test_an_instance_is_the_same_alone_or_in_a_batch_and_given_values_pass_through():
    layer, (probabilities, given) = learn.SATNet(7, 5, 2, seed=0), drawn(7, 0)
    batch = layer(probabilities, given)
    assert torch.equal(batch[given], probabilities[given])
    assert torch.equal(batch, layer(probabilities.where(given, torch.nan), given.int().tolist()))
    for row, z, mask in zip(batch, probabilities, given, strict=True):
        assert torch.equal(row, layer(z, mask))
    assert layer(probabilities[:0], given[:0]).shape == (0, 7)


def test_a_backward_pass_survives_later_calls_and_overwritten_masks():
    layer, (probabilities, given) = learn.SATNet(7, 5, 2, seed=0), drawn(7, 1)
    mask, both = given.double().numpy(), (probabilities, layer.clauses)
    loss = layer(probabilities, mask).square().sum()
    first = torch.autograd.grad(loss, both, retain_graph=True)
    mask[:] = 1 - mask
    layer(probabilities, mask)
    torch.testing.assert_close(first, torch.autograd.grad(loss, both), rtol=0, atol=0)


@pytest.mark.parametrize("device", ["cpu", "cuda"])
@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float32, torch.float64])
def test_results_have_the_dtype_and_device_of_the_input(dtype, device):
    if device == "cuda" and not torch.cuda.is_available():
        pytest.skip("needs a CUDA device")
    layer, (probabilities, given) = learn.SATNet(5, 9, 2, seed=0), drawn(5, 0)
    wanted = layer(probabilities, given).detach()
    z = probabilities.detach().to(device, dtype).requires_grad_()
    result = layer.to(device, dtype)(z, given.to(device))
    result.sum().backward()
    assert {(t.dtype, t.device.type) for t in (result, z.grad, layer.clauses.grad)} == {
        (dtype, device)
    }
    torch.testing.assert_close(result.cpu().double(), wanted, rtol=0, atol=0.05)


def test_a_seed_repeats_and_leaves_the_global_generator_alone():
    state = torch.get_rng_state()
    first, again, other = (learn.SATNet(3, 4, 2, seed=s)(PAIRS, GIVEN) for s in (1, 1, 2))
    assert torch.equal(first, again) and not torch.equal(first, other)
    assert torch.equal(state, torch.get_rng_state())


def test_a_saved_or_copied_layer_gives_the_same_answers():
    layer, loaded = (learn.SATNet(3, 4, 2, sweeps=2, seed=seed) for seed in (0, 1))
    torch.save(layer.state_dict(), file := io.BytesIO())
    loaded.load_state_dict(torch.load(io.BytesIO(file.getvalue()), weights_only=True))
    for twin in loaded, copy.deepcopy(layer):
        assert torch.equal(twin(PAIRS, GIVEN), layer(PAIRS, GIVEN))


@pytest.mark.slow
def test_compiling_changes_nothing():
    layer, (probabilities, given) = learn.SATNet(5, 6, 2, seed=0), drawn(5, 0)

    def loss(z):
        return layer(z.sqrt(), given).square().sum()

    plain, compiled = (
        torch.autograd.grad(function(probabilities), (probabilities, layer.clauses))
        for function in (loss, torch.compile(loss, backend="aot_eager"))
    )
    torch.testing.assert_close(plain, compiled)


@pytest.mark.parametrize("by", [0, 1])
def test_second_derivatives_raise(by):
    layer, (probabilities, given) = learn.SATNet(5, 6, 2, seed=0), drawn(5, 0)
    tensor = (probabilities, layer.clauses)[by]
    (gradient,) = torch.autograd.grad(layer(probabilities, given).sum(), tensor, create_graph=True)
    with pytest.raises(RuntimeError, match="SATNet cannot be differentiated twice"):
        torch.autograd.grad(gradient.sum(), tensor)


def test_a_variable_in_no_clause_is_undecided_and_has_no_gradient():
    layer = learn.SATNet(3, 4, seed=0)
    layer.clauses.data[3] = 0
    result = layer(PAIRS, GIVEN)
    assert result[:, 2].tolist() == [0.5] * 4
    with pytest.raises(ValueError, match="a row of the clause matrix may be zero"):
        result.sum().backward()


@pytest.mark.parametrize(
    ("probabilities", "given", "message"),
    [
        ([0.5, 0.5], [1, 0], r"must have shape \(3,\) or"),
        ([0.5, 1.5, 0], GIVEN, r"probabilities\[1\] .* at most 1"),
        ([np.nan, 1, 0], GIVEN, "NaN"),
        ([0, 1, 0], [0, 1], "given must be a mask of"),
        ([0, 1, 0], [0, 1, 2], "True or 1"),
        ([0, 1, 0], torch.ones(3, requires_grad=True), "no gradient by given"),
    ],
)
def test_bad_arguments_are_named(probabilities, given, message):
    with pytest.raises(ValueError, match=message):
        learn.SATNet(3, 4, seed=0)(probabilities, given)


def test_bad_settings_are_named():
    for name, value in ("variables", 0), ("clauses", 1.5), ("auxiliary", -1), ("sweeps", 0):
        with pytest.raises(ValueError, match=f"{name} must be a whole number"):
            learn.SATNet(**{"variables": 3, "clauses": 4, name: value})
    with pytest.raises(ValueError, match="4,000 variables in all"):
        learn.SATNet(10**6, 4)
    with pytest.raises(ValueError, match="sweeps at most"):
        learn.SATNet(3, 4, sweeps=10**9, seed=0)(PAIRS, GIVEN)
    with pytest.raises(sc.PluginError, match="'highs' cannot"):
        learn.SATNet(3, 4, backend="highs")
    layer = learn.SATNet(3, 4, seed=0)
    layer.clauses.data[0, 0] = torch.inf
    with pytest.raises(ValueError, match="diverged"):
        layer(PAIRS, GIVEN)


def test_the_conformance_kit_catches_a_wrong_gradient():
    class Halved:
        @sc.hookimpl(wrapper=True)
        def secateur_smoothed_vjp(self):
            return {name: gradient / 2 for name, gradient in (yield).items()}

    testing.check_plugin(secateur_satnet)
    plugins = sc.Plugins()
    plugins.wrap(Halved())
    with pytest.raises(testing.ConformanceError, match="finite differences"):
        testing.check_plugin("satnet", plugins=plugins)
