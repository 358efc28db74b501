"""Monthly returns of listed shares, and the integer program that rebalances a portfolio of them."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import pyomo.environ as pyo

import secateur as sc

#: Months from which validation and testing start. Training takes all before them.
VALIDATION, TEST = "2018-07", "2019-04"
#: Features look back this many months.
HISTORY = 6


@dataclass
class Market:
    """Daily closes with a column for each asset, and the assets' sectors."""

    closes: pd.DataFrame
    sectors: pd.Series

    def draw(self, count: int, seed: int, without: "Market | None" = None) -> "Market":
        """Return this many assets at random, leaving out those of another draw."""
        tickers = self.closes.columns.drop(without.closes.columns if without else [])
        chosen = np.random.default_rng(seed).choice(tickers, count, replace=False)
        return Market(self.closes[chosen], self.sectors[chosen])

    def examples(self) -> list[tuple[np.ndarray, np.ndarray]]:
        """Return features and returns (in percent) for training, validation and testing.

        An example is a calendar month. Its features come from earlier months alone, and are
        standardised across the assets, so that they mean the same in every market.
        """
        months = self.closes.index.to_period("M")
        ends = self.closes.groupby(months).last()
        risk = self.closes.pct_change().groupby(months).std()
        signals = [
            *(ends.pct_change(span) for span in (1, 3, HISTORY)),
            *(risk.rolling(span).mean() for span in (1, HISTORY)),
            ends / self.closes.groupby(months).max().rolling(HISTORY).max(),
        ]
        features = np.stack(signals, axis=-1)[HISTORY:-1]
        features = (features - features.mean(1, keepdims=True)) / features.std(1, keepdims=True)
        returns = 100 * ends.pct_change()[HISTORY + 1 :]
        cuts = returns.index.searchsorted(pd.PeriodIndex([VALIDATION, TEST], freq="M"))
        return list(zip(np.split(features, cuts), np.split(returns.to_numpy(), cuts), strict=True))

    def problem(self) -> sc.LinearProblem:
        """Rebalance from equal holdings by doubling some and selling others, for most return.

        The parameter is `returns`. The objective over the number of assets is the return.
        """
        volatility = self.closes[self.closes.index < VALIDATION].pct_change().std().to_numpy()
        count, risk = len(volatility), volatility / volatility.mean()
        assets, model = range(count), pyo.ConcreteModel()
        model.returns = pyo.Param(assets, initialize=0.0, mutable=True)
        model.doubled = pyo.Var(assets, within=pyo.Binary)
        model.sold = pyo.Var(assets, within=pyo.Binary)
        change = [model.doubled[i] - model.sold[i] for i in assets]
        model.gain = pyo.Objective(
            expr=sum(model.returns[i] * (1 + change[i]) for i in assets), sense=pyo.maximize
        )
        model.invested = pyo.Constraint(expr=sum(change) == 0)
        model.risk = pyo.Constraint(expr=sum(risk[i] * change[i] for i in assets) <= 0)
        model.trades = pyo.Constraint(
            expr=sum(model.doubled[i] + model.sold[i] for i in assets) <= count // 2
        )
        model.exposure = pyo.ConstraintList()
        for members in self.sectors.groupby(self.sectors).indices.values():
            model.exposure.add((-count / 20, sum(change[i] for i in members), count / 20))
        return sc.load(model)


def sp500(data: Path) -> Market:
    """Read the S&P 500. Assets whose sector is not known form one more sector."""
    closes = _closes(data / "portfolio" / "sp500_daily_2015_2020.csv.gz")
    sectors = pd.read_csv(data / "portfolio" / "sp500_2015_2020_sectors.csv", index_col="ticker")
    return Market(closes, sectors["sector"].reindex(closes.columns).fillna("unknown"))


def ftse100(data: Path) -> Market:
    """Read the FTSE 100 over the same months. It comes without sectors."""
    closes = _closes(data / "portfolio" / "ftse100_daily_2000_2023.csv.gz")
    return Market(closes, pd.Series("unknown", closes.columns))


def _closes(path: Path) -> pd.DataFrame:
    return pd.read_csv(path, index_col="Date", parse_dates=True).ffill().loc["2015-01":"2020-08"]
