import networkx as nx
import pytest
import torch

from secateur import generate, learn

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
PROBLEM = generate.matching(3)
METHODS = [name for name in learn.__all__ if hasattr(getattr(learn, name), "linear")]


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize("name", [name for name in METHODS if name != "DecisionLoss"])
def test_results_match_the_cpus_and_stay_on_the_device(name, dtype):
    results = []
    for device in ("cpu", "cuda"):
        torch.manual_seed(0)
        predicted, true = torch.rand(2, 4, 9, dtype=dtype).to(device)
        stages = {"first_stage": [True] * 9} if name == "RecourseLoss" else {}
        method = getattr(learn, name)(PROBLEM, **stages).to(device)
        known = {"row_upper": torch.ones(6, device=device), "keys": torch.arange(4, device=device)}
        if isinstance(method, learn.loss.Loss):
            value = method(predicted.requires_grad_(), true, **known)
        else:
            value = (method(predicted.requires_grad_(), **known) * true).sum()
        (gradient,) = torch.autograd.grad(value, predicted)
        assert {(t.device.type, t.dtype) for t in (value, gradient)} == {(device, dtype)}
        results.append((value.cpu(), gradient.cpu()))
    torch.testing.assert_close(*results)


def test_fit_trains_and_resumes_a_model_on_the_device(tmp_path):
    features, costs = generate.costs_from_features(100, 9)
    for epochs in (2, 8):
        model = torch.nn.Linear(5, 9).cuda()
        arguments = {"validation": 0.2, "checkpoint": tmp_path / "run", "warm_start": 1}
        history = learn.fit(
            model, learn.SPOPlus(PROBLEM), features, 1e3 * costs, epochs, **arguments
        )
    assert len(history) == 8 and history[-1] < history[0]


def test_communities_from_features_on_the_device():
    found = learn.detect_communities(nx.barbell_graph(8, 0), torch.eye(16).cuda(), k=2, seed=0)
    assert len({found[node] for node in range(8)}) == 1 and found[0] != found[15]
