"""`learn.SATNet` against the same updates in batched torch, forward and backward."""

from math import pi

import torch
from report import duration, ratio, row, table, timed, wanted

from secateur import learn

#: Variables, clauses, hidden variables, the batch, and the share of variables that is given.
CASES = {
    "parity": (3, 4, 4, 100, None),
    "4x4": (64, 100, 20, 40, 0.33),
    "6x6": (216, 300, 80, 40, 0.4),
    "9x9": (729, 600, 300, 40, 0.45),
}
SWEEPS = 40


class Sweeps(torch.autograd.Function):
    """Vectors are (variables, batch, axes), so one product gives the whole batch's pulls.

    The backward pass is written by hand, which is several times faster than autograd's.
    """

    @staticmethod
    def forward(context, couplings, vectors, free):
        path, scales = [vectors], vectors.new_zeros(SWEEPS, *free.shape)
        vectors = vectors.clone()
        flat, pull = vectors.flatten(1).T, torch.empty_like(vectors[0])
        moving = free.flatten(1).any(1).nonzero().flatten().tolist()
        rows, against = [(i, vectors[i], free[i]) for i in moving], pull.view(-1)
        negated = (-couplings).unbind()
        for strengths in scales:
            for i, vector, mask in rows:
                torch.mv(flat, negated[i], out=against)
                pull /= torch.linalg.vector_norm(pull, dim=1, keepdim=True, out=strengths[i])
                torch.where(mask, pull, vector, out=vector)
            path.append(vectors.clone())
        context.kept = couplings, torch.stack(path), torch.where(free, -1 / scales, 0), moving, free
        return vectors

    @staticmethod
    def backward(context, cotangent):
        couplings, path, scales, moving, free = context.kept
        state, by_couplings = torch.zeros_like(cotangent), torch.zeros_like(couplings)
        flat, by_vector, total = state.flatten(1), torch.empty_like(state[0]), state.clone()
        columns, rows, states, out = flat.T, couplings.unbind(), state.unbind(), by_vector.view(-1)
        for sweep in reversed(range(SWEEPS)):
            vectors, factors = path[sweep + 1].unbind(), scales[sweep].unbind()
            for i in reversed(moving):
                torch.mv(columns, rows[i], out=out)
                if sweep == SWEEPS - 1:
                    by_vector += cotangent[i]
                along = (by_vector * vectors[i]).sum(1, keepdim=True)
                torch.mul(
                    by_vector.addcmul_(along, vectors[i], value=-1), factors[i], out=states[i]
                )
            by_couplings += (flat @ path[sweep + 1].flatten(1).T).tril_(-1)
            by_couplings += (flat @ path[sweep].flatten(1).T).triu_(1)
            total += state
        return (
            by_couplings,
            (cotangent + (couplings @ total.flatten(1)).view_as(total)) * ~free,
            None,
        )


def in_torch(layer, probabilities, given):
    pad = torch.nn.functional.pad
    free = pad(pad(~given, (0, layer.auxiliary), value=True), (1, 0)).T[..., None]
    z = pad(pad(probabilities, (0, layer.auxiliary)), (1, 0), value=1).T[..., None]
    angles = pi * torch.where(free, 0.5, z)
    sideways = pad(torch.nn.functional.normalize(layer.directions), (0, 0, 1, 0))[:, None]
    vectors = torch.cat([-angles.cos(), angles.sin() * sideways], 2).contiguous()
    couplings = layer.clauses @ layer.clauses.T
    vectors = Sweeps.apply(couplings - couplings.diag().diag(), vectors, free.contiguous())
    vectors = vectors[1 : layer.variables + 1]
    found = torch.atan2(vectors[..., 1:].norm(dim=2), -vectors[..., 0]).T / pi
    return torch.where(given, probabilities, found)


def step(forward, layer, probabilities, given, wanted):
    """Return the output, and a loss's gradients by the clauses and by the probabilities."""
    output = forward(layer, probabilities, given)
    loss = (output - wanted).square().mean()
    return output.detach(), *torch.autograd.grad(loss, (layer.clauses, probabilities))


def run(options):
    torch.manual_seed(0)
    title = f"SATNet: a batch forward and backward, {SWEEPS} sweeps; torch in single precision"
    columns = "Variables", "Batch", "torch", "SATNet", "Speed-up", "Largest relative difference"
    table(title, "Size of", *columns)
    for name, (variables, clauses, auxiliary, batch, share) in CASES.items():
        if not wanted(options, name) or (options.quick and variables > 64):
            continue
        layer = learn.SATNet(variables, clauses, auxiliary, sweeps=SWEEPS, seed=0)
        probabilities, truth, draws = torch.rand(3, batch, variables)
        given = draws < share if share else torch.tensor([True, True, False]).expand(batch, 3)
        task = layer, probabilities.requires_grad_(), given, truth
        step(learn.SATNet.__call__, layer, probabilities[:1], given[:1], truth[:1])
        repeats = 1 if options.quick or variables > 500 else 5
        (slow, theirs), (fast, ours) = (
            min((timed(step, forward, *task) for _ in range(repeats)), key=lambda run: run[0])
            for forward in (in_torch, learn.SATNet.__call__)
        )
        differ = max((a - b).norm() / b.norm() for a, b in zip(theirs, ours, strict=True))
        times = duration(slow), duration(fast), ratio(slow / fast)
        row(name, f"{variables} + {auxiliary}", batch, *times, f"{differ:.0e}")
