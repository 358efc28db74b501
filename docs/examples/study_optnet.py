"""Learn the rules of 4x4 Sudoku as the rows of a QP (Amos and Kolter), beside plain networks."""

import numpy as np
import study
import torch
from torch import nn

import secateur as sc
from secateur import learn

#: A variable for each cell and digit, and as many equations as the true rules have.
SIZE, EQUATIONS = 64, 40
#: Of the 288 solved boards, this many are never seen in training.
UNSEEN, BATCH = 48, 150


class OptNet(nn.Module):
    """Stays near the clues, subject to `A @ x == A @ inside` and `x >= 0`. It learns both."""

    def __init__(self):
        super().__init__()
        self.A = nn.Parameter(torch.rand(EQUATIONS, SIZE))
        self.log_inside = nn.Parameter(torch.zeros(SIZE))
        problem = sc.QuadraticProblem(0.1 * np.eye(SIZE), 0, np.ones((EQUATIONS, SIZE)))
        self.layer = learn.QPLayer(problem)

    def forward(self, clues):
        sides = self.A @ self.log_inside.exp()
        return self.layer(-clues, A=self.A, row_lower=sides, row_upper=sides)


def dense():
    hidden = nn.Linear(SIZE, 256), nn.ReLU(), nn.Linear(256, 256), nn.ReLU()
    return nn.Sequential(*hidden, nn.Linear(256, SIZE))


def convolutional():
    layers = [nn.Unflatten(1, (4, 4, 4))]
    for channels in (4, 32, 32, 32):
        layers += [nn.Conv2d(channels, 32, 3, padding=1), nn.ReLU()]
    return nn.Sequential(*layers, nn.Conv2d(32, 4, 1), nn.Flatten())


#: How to make each model, the rates that it tries, and its epochs.
MODELS = {
    "OptNet": (OptNet, (0.03, 0.1), 3),
    "Dense network": (dense, (0.001, 0.003, 0.01), 20),
    "Convolutional network": (convolutional, (0.003, 0.01), 10),
}


def splits(data):
    """Return the clues and the solutions of each part, as digits x rows x columns, flattened."""
    with np.load(data / "sudoku" / "optnet_4x4.npz") as file:
        boards = [file[name].reshape(-1, 1, 16) for name in ("puzzles", "solutions")]
    clues, solved = (
        torch.tensor((part == np.arange(1, 5)[:, None]).reshape(-1, SIZE)).float()
        for part in boards
    )
    kinds = np.unique(boards[1][:, 0], axis=0, return_inverse=True)[1].ravel()
    unseen = np.isin(kinds, np.random.default_rng(0).permutation(kinds.max() + 1)[:UNSEEN])
    number = np.arange(len(kinds))
    parts = {
        "training": ~unseen & (number < 8000),
        "validation": ~unseen & (number >= 8000) & (number < 9000),
        "seen": ~unseen & (number >= 9000),
        "unseen": unseen,
    }
    return {name: (clues[rows], solved[rows]) for name, rows in parts.items()}


def train(make, rate, epochs, seed, clues, solved):
    torch.manual_seed(seed)
    model = make()
    optimizer = torch.optim.Adam(model.parameters(), rate)
    for _ in range(epochs):
        for rows in torch.randperm(len(clues)).split(BATCH):
            optimizer.zero_grad()
            nn.functional.mse_loss(model(clues[rows]), solved[rows]).backward()
            optimizer.step()
    return model


@torch.no_grad()
def score(model, clues, solved):
    """Return the percentage of boards with a wrong cell, and the mean squared error."""
    x = model(clues)
    wrong = x.reshape(-1, 4, 16).argmax(1) != solved.reshape(-1, 4, 16).argmax(1)
    return 100 * wrong.any(1).float().mean().item(), nn.functional.mse_loss(x, solved).item()


def main():
    options = study.arguments(__doc__)
    parts, rows, panels = splits(options.data), [], {}
    if options.quick:
        parts = {name: (clues[:20], solved[:20]) for name, (clues, solved) in parts.items()}
    print("Puzzles:", ", ".join(f"{len(clues)} {name}" for name, (clues, _) in parts.items()))
    for name, (make, rates, epochs) in MODELS.items():
        epochs = 1 if options.quick else epochs
        tried = {rate: train(make, rate, epochs, 0, *parts["training"]) for rate in rates}
        rate = min(rates, key=lambda rate: score(tried[rate], *parts["validation"]))
        models = [tried[rate], *(train(make, rate, epochs, s, *parts["training"]) for s in (1, 2))]
        cells = [name, sum(p.numel() for p in models[0].parameters()), rate]
        for part in ("seen", "unseen"):
            wrong, errors = np.transpose([score(model, *parts[part]) for model in models])
            cells += [study.interval(wrong, 1), study.interval(errors, 4)]
            panels.setdefault(f"Solutions {part} in training", {})[name] = wrong
        rows.append(cells)
    measures = [f"{part}: {what}" for part in ("Seen", "Unseen") for what in ("% wrong", "MSE")]
    study.table("Test puzzles", ["Model", "Weights", "Rate", *measures], rows)
    study.bars(options.out / "optnet.png", panels, "% of boards wrong")


if __name__ == "__main__":
    main()
