"""Train on 30 S&P assets, then rebalance other assets, another market and larger portfolios."""

import market
import numpy as np
import study
from study_mipaal import both_intervals, portfolio, shrunk, train

METHODS = ("MIPaaL", "RootLP", "TwoStage")


def main():
    options = study.arguments(__doc__)
    sp500, ftse100 = market.sp500(options.data), market.ftse100(options.data)
    sizes = (50,) if options.quick else (50, 100, 200, len(sp500.sectors) - 30)
    scores = {}
    for seed in range(2 if options.quick else 8):
        home = sp500.draw(30, seed)
        task = shrunk(portfolio(home)) if options.quick else portfolio(home)
        models = train(task, seed, ["MIPaaL"])
        markets = {
            "same SP-30": home,
            "other SP-30": sp500.draw(30, seed, without=home),
            "FTSE-30": ftse100.draw(30, seed),
            **{f"SP-{size}": sp500.draw(size, seed, without=home) for size in sizes},
        }
        for place, assets in markets.items():
            task = shrunk(portfolio(assets)) if options.quick else portfolio(assets)
            found = {name: task.score(models[name]) for name in METHODS}
            found["Equal holdings"] = task.test[1].mean(1)
            for name, returns in found.items():
                scores.setdefault(place, {}).setdefault(name, []).append(returns)

    study.table(
        "Return, % a month",
        ["Assets", *METHODS, "Equal holdings"],
        [
            [place, *(study.interval(np.mean(returns, 1)) for returns in own.values())]
            for place, own in scores.items()
        ],
    )
    gains = {
        name: {place: np.subtract(own["MIPaaL"], own[name]) for place, own in scores.items()}
        for name in ("RootLP", "TwoStage", "Equal holdings")
    }
    study.table(
        "MIPaaL's gain, with its interval over runs (and over months)",
        ["Assets", *(f"Over {name}" for name in gains)],
        [[place, *(both_intervals(gain[place]) for gain in gains.values())] for place in scores],
    )
    panels = {
        f"MIPaaL minus {name}": {place: each.mean(0) for place, each in gain.items()}
        for name, gain in gains.items()
    }
    study.bars(options.out / "transfer.png", panels, "% a month")


if __name__ == "__main__":
    main()
