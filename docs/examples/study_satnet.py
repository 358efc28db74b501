"""Learn parity and the rules of 4x4 Sudoku as clauses (Wang et al.), beside plain networks."""

import numpy as np
import study
import study_optnet
import torch
from torch import nn

from secateur import learn

PAIRS = torch.tensor([[0.0, 0, 0], [0, 1, 0], [1, 0, 0], [1, 1, 0]])


class Chain(nn.Module):
    """Applies one layer to each bit in turn, and to its own rounded output."""

    def __init__(self):
        super().__init__()
        self.layer = learn.SATNet(3, 4, auxiliary=4)

    def forward(self, bits):
        # The layer is a function of its two bits, so four solves serve the whole batch.
        table = self.layer(PAIRS, [True, True, False])[:, 2].view(2, 2)
        rounded, carry = table.round().long(), bits[:, 0]
        for bit in bits.T[1:-1]:
            carry = rounded[carry, bit]
        return table[carry, bits[:, -1]]


class Recurrent(nn.Module):
    def __init__(self):
        super().__init__()
        self.cell, self.head = nn.LSTM(1, 16, batch_first=True), nn.Linear(16, 1)

    def forward(self, bits):
        return self.head(self.cell(2.0 * bits[..., None] - 1)[0][:, -1]).sigmoid()[:, 0]


class Solver(nn.Module):
    """Fills in the cells without a clue. It is told nothing of rows, columns or boxes."""

    def __init__(self):
        super().__init__()
        self.layer = learn.SATNet(64, 100, auxiliary=20)

    def forward(self, clues):
        return self.layer(clues, clues.view(-1, 4, 16).sum(1).tile(4))


def dense():
    return nn.Sequential(study_optnet.dense(), nn.Sigmoid())


def train(make, rate, batch, epochs, seed, inputs, truth):
    """Minimise the cross-entropy, until the epochs end or no training example is wrong."""
    torch.manual_seed(seed)
    model = make()
    optimizer = torch.optim.Adam(model.parameters(), rate)
    for epoch in range(1, epochs + 1):  # noqa: B007
        for rows in torch.randperm(len(inputs)).split(batch):
            optimizer.zero_grad()
            nn.functional.binary_cross_entropy(model(inputs[rows]), truth[rows]).backward()
            optimizer.step()
        if not wrong(model, inputs, truth):
            break
    return model, epoch


@torch.no_grad()
def wrong(model, inputs, truth):
    """Return the percentage of wrong parities, or of boards with a wrong cell."""
    if truth.ndim == 2:
        return study_optnet.score(model, inputs, truth)[0]
    return 100 * (model(inputs).round() != truth).float().mean().item()


def parity(length, count):
    bits = torch.tensor(np.random.default_rng(length).integers(2, size=(count, length)))
    odd, cut = (bits.sum(1) % 2).float(), count * 9 // 10
    return (bits[:cut], odd[:cut]), {f"Parity of {length} bits": (bits[cut:], odd[cut:])}


def sudoku(data, count):
    parts = {name: (a[:count], b[:count]) for name, (a, b) in study_optnet.splits(data).items()}
    return parts["training"], {
        f"Sudoku, {name} solutions": parts[name] for name in ("seen", "unseen")
    }


def main():
    options = study.arguments(__doc__)
    count, most = (100, 2) if options.quick else (10_000, 20)
    # Each model: how to make it, its rate, its batch and its number of seeds.
    chains = {"SATNet": (Chain, 0.1, 100, 10), "LSTM": (Recurrent, 0.01, 100, 3)}
    boards = {"SATNet": (Solver, 0.002, 40, 3), "Dense network": (dense, 0.003, 40, 3)}
    tasks = []
    if not options.only or "parity" in options.only:
        tasks += [(*parity(length, count), chains) for length in (20, 40)]
    if not options.only or "sudoku" in options.only:
        tasks.append((*sudoku(options.data, count), boards))
    rows, panels = [], {}
    for training, tests, models in tasks:
        for name, (make, rate, batch, seeds) in models.items():
            runs = [train(make, rate, batch, most, s, *training) for s in range(min(seeds, most))]
            epochs = f"{np.mean([epoch for _, epoch in runs]):.1f}"
            for task, test in tests.items():
                errors = panels.setdefault(task, {})[name] = [wrong(m, *test) for m, _ in runs]
                perfect = f"{errors.count(0)} of {len(errors)}"
                rows.append([task, name, epochs, study.interval(errors, 1), perfect])
    header = ["Task", "Model", "Epochs", "% wrong", "Seeds without error"]
    study.table("Test examples", header, rows)
    study.bars(options.out / "satnet.png", panels, "% wrong")


if __name__ == "__main__":
    main()
