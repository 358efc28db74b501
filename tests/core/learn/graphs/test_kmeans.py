import numpy as np
import pytest
import torch

from secateur import learn


def blobs(spread=0.1):
    random = np.random.default_rng(0)
    labels = np.repeat(range(3), 6)
    return torch.tensor(np.eye(4)[labels] + spread * random.standard_normal((18, 4))), labels


def test_it_finds_separated_groups_at_a_fixed_point():
    points, labels = blobs()
    shares, similarity, centres = learn.SoftKMeans(3)(points)
    found = shares.argmax(dim=1).numpy()
    assert ((found[:, None] == found) == (labels[:, None] == labels)).all()
    unit = points / points.norm(dim=1, keepdim=True)
    sums = shares.T @ unit
    assert torch.allclose(centres, sums / sums.norm(dim=1, keepdim=True))
    assert torch.allclose(similarity, unit @ centres.T)
    assert torch.allclose(shares, (10 * similarity).softmax(dim=1))


def test_the_unrolled_update_matches_finite_differences():
    points, _ = blobs(0.5)
    layer, start = learn.SoftKMeans(3, 3.0, iterations=0), torch.eye(4).double()[:3]
    assert torch.autograd.gradcheck(lambda x: tuple(layer(x, start)), points.requires_grad_())


def test_its_gradient_is_close_to_that_of_the_fixed_point():
    points, _ = blobs(0.15)
    layer, random = learn.SoftKMeans(3, iterations=50), np.random.default_rng(1)
    weights, direction = (torch.tensor(random.normal(size=s)) for s in [(18, 3), (18, 4)])

    def value(x):
        return (layer(x).similarity * weights).sum()

    [gradient] = torch.autograd.grad(value(points.requires_grad_()), points)
    slope = (value(points + 1e-6 * direction) - value(points - 1e-6 * direction)).item() / 2e-6
    assert abs(slope) > 0.1
    assert (gradient * direction).sum().item() == pytest.approx(slope, rel=0.05)


def test_only_voters_place_the_centres_and_every_point_joins_one():
    points = torch.randn(30, 4, generator=torch.Generator().manual_seed(0))
    some, alone = (
        learn.SoftKMeans(3)(points, voters=torch.arange(9)),
        learn.SoftKMeans(3)(points[:9]),
    )
    assert torch.allclose(some.centres, alone.centres)
    assert torch.equal(some.assignments.argmax(dim=1), (points @ alone.centres.T).argmax(dim=1))


@pytest.mark.parametrize("points", [torch.zeros(4, 2), torch.ones(4, 2), torch.eye(2)])
def test_degenerate_points_give_shares_and_finite_gradients(points):
    shares = learn.SoftKMeans(3)(points.requires_grad_()).assignments
    shares.square().sum().backward()
    assert torch.allclose(shares.sum(dim=1), torch.tensor(1.0)) and points.grad.isfinite().all()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: learn.SoftKMeans(0), "k must be"),
        (lambda: learn.SoftKMeans(2, sharpness=0), "sharpness"),
        (lambda: learn.SoftKMeans(2)(torch.ones(3)), "one row per point"),
        (lambda: learn.SoftKMeans(2)(torch.full((3, 2), torch.nan)), "NaN"),
        (lambda: learn.SoftKMeans(2)(torch.ones(3, 2), torch.ones(3, 2)), "start must have"),
        (lambda: learn.SoftKMeans(2)(torch.ones(3, 2), voters=torch.arange(0)), "voters must"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()


@pytest.mark.parametrize("form", [np.array, torch.tensor, lambda p: torch.tensor(p).half()])
def test_points_may_be_whole_numbers_or_overflow_in_their_sum(form):
    points = np.tile([[100, 0], [0, 100]], (500, 1))
    labels = learn.SoftKMeans(2)(form(points)).assignments.argmax(dim=1)
    assert labels.tolist() == [0, 1] * 500
