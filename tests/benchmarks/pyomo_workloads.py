"""Loops as Pyomo's users write them, from textbooks and energy studies.

Each is a generator. It yields (role, model) when the model is to be solved, where each role has a
solver of its own. Whatever one step takes from an earlier answer goes through `agreed`, which
gives every solver the first one's values, so that all see the same instances.
"""

from functools import cache, partial
from itertools import product

import numpy as np
import pyomo.environ as pyo

from support import DATA

SERIES = DATA / "energy" / "icon_prices_2011_2013.csv.gz"
HOURS = range(24)


@cache
def ireland():
    """Half-hourly price, load and wind."""
    import pandas as pd

    frame = pd.read_csv(SERIES, na_values="?")
    return frame[["SMPEP2", "SystemLoadEP2", "ActualWindProduction"]].interpolate().to_numpy().T


def mutable(*sets, value=0):
    return pyo.Param(*sets, initialize=value, mutable=True)


def with_duals(model):
    model.dual = pyo.Suffix(direction=pyo.Suffix.IMPORT)
    return model


def battery(steps=range(96)):
    m = pyo.ConcreteModel()
    m.price, m.demand, m.start = mutable(steps), mutable(steps), mutable()
    for name, most in ("charge", 5), ("drain", 5), ("level", 20), ("buy", 30), ("sell", 30):
        m.add_component(name, pyo.Var(steps, bounds=(0, most)))
    m.peak = pyo.Var(domain=pyo.NonNegativeReals)
    m.store, m.meter, m.top = (pyo.Constraint(steps) for _ in range(3))
    for t in steps:
        before = m.level[t - 1] if t else m.start
        m.store[t] = m.level[t] == before + 0.475 * m.charge[t] - m.drain[t] / 1.9
        m.meter[t] = m.buy[t] - m.sell[t] + m.drain[t] - m.charge[t] == m.demand[t]
        m.top[t] = m.buy[t] <= m.peak
    trade = sum((m.price[t] + 10) * m.buy[t] - m.price[t] * m.sell[t] for t in steps)
    m.bill = pyo.Objective(expr=trade + 80 * m.peak)
    return m


def control(agreed, count, rebuilt=False):
    (price, load, wind), m, level = ireland(), None, 5
    for now in range(count):
        m = battery() if m is None or rebuilt else m
        m.price.store_values(dict(enumerate(price[now : now + 96])))
        m.demand.store_values(dict(enumerate((load / 400 - wind / 150)[now : now + 96])))
        m.start = level
        yield "only", m
        level = agreed(m.level[0].value)


def fleet(size, domain=pyo.Binary):
    random, units = np.random.default_rng(1), range(size)
    power = random.uniform(0.4, 1.6, size)
    power *= 6000 / power.sum()
    fuel, stay = random.uniform(20, 110, size), random.integers(1, 7, size)
    m = pyo.ConcreteModel()
    m.demand, m.breeze, m.was_on = mutable(HOURS), mutable(HOURS), mutable(units, value=1)
    m.on, m.start = pyo.Var(units, HOURS, domain=domain), pyo.Var(units, HOURS, bounds=(0, 1))
    m.output = pyo.Var(units, HOURS, domain=pyo.NonNegativeReals)
    m.wind = pyo.Var(HOURS, bounds=lambda m, t: (0, m.breeze[t]))
    m.shed = pyo.Var(HOURS, domain=pyo.NonNegativeReals)
    m.most, m.least, m.starts, m.stays, m.ramp = (pyo.Constraint(units, HOURS) for _ in range(5))
    cost = 0
    for g, t in product(units, HOURS):
        on, output, half = m.on[g, t], m.output[g, t], power[g] / 2
        m.most[g, t], m.least[g, t] = output <= power[g] * on, output >= 0.4 * power[g] * on
        m.starts[g, t] = m.start[g, t] >= on - (m.on[g, t - 1] if t else m.was_on[g])
        m.stays[g, t] = sum(m.start[g, s] for s in HOURS[: t + 1][-stay[g] :]) <= on
        if t:
            m.ramp[g, t] = -half, output - m.output[g, t - 1], half
        cost += fuel[g] * output + 5 * power[g] * on + 40 * power[g] * m.start[g, t]
    m.meet = pyo.Constraint(
        HOURS, rule=lambda m, t: sum(m.output[:, t]) + m.wind[t] + m.shed[t] == m.demand[t]
    )
    m.cost = pyo.Objective(expr=cost + 3000 * sum(m.shed.values()))
    return m


def on_day(m, day):
    for param, series in zip((m.demand, m.breeze), ireland()[1:], strict=True):
        param.store_values(dict(enumerate(series[48 * day : 48 * day + 48 : 2])))
    return m


def commitment(agreed, count):
    m = fleet(12)
    for day in range(count):
        yield "only", on_day(m, day)
        m.was_on.store_values(agreed({g: round(m.on[g, 23].value) for g in m.was_on}))


def market(agreed, count):
    m = fleet(8)
    for day in range(count):
        m.on.unfix()
        m.on.domain = pyo.Binary
        yield "only", on_day(m, day)
        m.on.set_values(agreed({key: round(on.value) for key, on in m.on.items()}))
        m.on.fix()
        m.on.domain = pyo.UnitInterval
        yield "only", m


def dispatch(agreed, count):
    m = with_duals(fleet(40, pyo.UnitInterval))
    for day in range(count):
        yield "only", on_day(m, day)


def outages(agreed, count):
    m = on_day(fleet(40, pyo.UnitInterval), 3)
    for g in range(count):
        m.ramp[g, :].deactivate()
        yield "only", m
        m.ramp[g, :].activate()


def derate(agreed, count):
    m = on_day(fleet(40, pyo.UnitInterval), 3)
    for working in (np.random.default_rng(0).random((count, 40)) >= 0.08).tolist():
        for (g, _), on in m.on.items():
            on.setub(int(working[g]))
        yield "only", m


def siting(distance, opening):
    m, places = pyo.ConcreteModel(), range(len(distance))
    m.serve, m.open = pyo.Var(places, places, bounds=(0, 1)), pyo.Var(places, bounds=(0, 1))
    travel = sum(distance[i][j] * serve for (i, j), serve in m.serve.items())
    m.cost = pyo.Objective(expr=travel + sum(m.open.values()) if opening else travel)
    m.served = pyo.Constraint(places, rule=lambda m, j: sum(m.serve[:, j]) == 1)
    return m, places


def warehouses(agreed, count):
    m, places = siting(np.random.RandomState(0).randint(1, 100, (50, 50)).tolist(), False)
    m.budget = mutable()
    m.link = pyo.Constraint(places, places, rule=lambda m, i, j: m.serve[i, j] <= m.open[i])
    m.few = pyo.Constraint(expr=sum(m.open.values()) <= m.budget)
    for budget in range(count):
        m.budget = budget + 1
        yield "only", m


def cuts(agreed, count):
    points = np.random.default_rng(0).random((80, 2))
    m, places = siting(np.linalg.norm(points[:, None] - points, axis=2), True)
    m.weak = pyo.Constraint(places, rule=lambda m, i: sum(m.serve[i, :]) <= 80 * m.open[i])
    m.link = pyo.ConstraintList()
    for _ in range(count):
        yield "only", m
        room = {(i, j): m.open[i].value - serve.value for (i, j), serve in m.serve.items()}
        for i, j in agreed(sorted(room, key=room.get)[:5]):
            m.link.add(m.serve[i, j] <= m.open[i])


def shipping(freight, demand):
    plants, towns = map(range, freight.shape)
    m = with_duals(pyo.ConcreteModel())
    m.size = mutable(plants)
    m.ship = pyo.Var(plants, towns, domain=pyo.NonNegativeReals)
    m.short = pyo.Var(towns, domain=pyo.NonNegativeReals)
    m.fits = pyo.Constraint(plants, rule=lambda m, i: sum(m.ship[i, :]) <= m.size[i])
    m.meet = pyo.Constraint(towns, rule=lambda m, j: sum(m.ship[:, j]) + m.short[j] >= demand[j])
    carried = sum(freight[key] * ship for key, ship in m.ship.items())
    m.cost = pyo.Objective(expr=carried + 50 * sum(m.short.values()))
    return m


def benders(agreed, count):
    random, plants = np.random.default_rng(0), range(25)
    freight, building = random.uniform(1, 20, (25, 30)), random.uniform(3, 8, 25)
    futures = [shipping(freight, demand) for demand in random.uniform(5, 30, (5, 30))]
    m = pyo.ConcreteModel()
    m.size, m.later = pyo.Var(plants, bounds=(0, 200)), pyo.Var(range(5), bounds=(0, None))
    now = sum(building[i] * m.size[i] for i in plants)
    m.cost, m.cuts = pyo.Objective(expr=now + sum(m.later.values()) / 5), pyo.ConstraintList()
    m.cuts.add(sum(m.size.values()) >= 1)
    for _ in range(count):
        yield "master", m
        sizes = agreed({i: max(m.size[i].value, 0) for i in plants})
        for s, future in enumerate(futures):
            future.size.store_values(sizes)
            yield s, future
            cost, slopes = agreed((future.cost(), [future.dual[future.fits[i]] for i in plants]))
            m.cuts.add(m.later[s] >= cost + sum(slopes[i] * (m.size[i] - sizes[i]) for i in plants))


def best_pattern(widths, prices, roll):
    worth, last = np.zeros(roll + 1), np.zeros(roll + 1, dtype=int)
    for room in range(min(widths), roll + 1):
        offers = np.where(widths <= room, worth[room - widths] + prices, -1)
        last[room], worth[room] = offers.argmax(), offers.max()
    pattern = np.zeros(len(widths), dtype=int)
    while roll >= min(widths):
        pattern[last[roll]] += 1
        roll -= widths[last[roll]]
    return pattern.tolist()


def columns(agreed, count, roll=5600):
    random, orders = np.random.default_rng(0), range(60)
    widths, wanted = random.integers(300, 2500, 60), random.integers(5, 60, 60).tolist()
    m = with_duals(pyo.ConcreteModel())
    m.cut, m.meet = pyo.VarList(domain=pyo.NonNegativeReals), pyo.Constraint(orders)
    for i in orders:
        m.meet[i] = int(roll // widths[i]) * m.cut.add() >= wanted[i]
    m.rolls = pyo.Objective(expr=sum(m.cut.values()))
    for _ in range(count):
        yield "only", m
        prices = agreed(np.array([m.dual[m.meet[i]] for i in orders]))
        pattern, cut = agreed(partial(best_pattern, widths, prices, roll)), m.cut.add()
        m.rolls.expr += cut
        for i in orders:
            if pattern[i]:
                m.meet[i].set_value(m.meet[i].body + pattern[i] * cut >= wanted[i])


def envelopment(agreed, count):
    random, firms = np.random.default_rng(0), range(300)
    used = random.uniform(1, 10, (4, 300))
    made = used.prod(axis=0) ** 0.2 * random.uniform(0.5, 1, (3, 300))
    m = pyo.ConcreteModel()
    m.used, m.made = mutable(range(4)), mutable(range(3))
    m.mix, m.share = pyo.Var(firms, domain=pyo.NonNegativeReals), pyo.Var()
    m.efficiency, m.rows = pyo.Objective(expr=m.share), pyo.ConstraintList()
    for i, amounts in enumerate(used):
        m.rows.add(sum(amounts[j] * m.mix[j] for j in firms) <= m.used[i] * m.share)
    for i, amounts in enumerate(made):
        m.rows.add(sum(amounts[j] * m.mix[j] for j in firms) >= m.made[i])
    for firm in range(count):
        m.used.store_values(dict(enumerate(used[:, firm])))
        m.made.store_values(dict(enumerate(made[:, firm])))
        yield "only", m


#: By name: what it does, the loop, its number of steps, and the options of every solver.
LINEAR = {
    "mpc": ("Battery control; Params move", control, 300, {}),
    "mpc_rebuilt": (
        "The same, with a new model each step",
        partial(control, rebuilt=True),
        100,
        {},
    ),
    "dispatch": ("Relaxed commitment with duals, day by day", dispatch, 40, {}),
    "derate": ("Random outages by `setub`", derate, 40, {}),
    "outages": ("Ramp rows switched off, unit by unit", outages, 40, {}),
    "warehouses": ("A sweep of one side", warehouses, 30, {}),
    "cuts": ("Five rows added a round", cuts, 80, {}),
    "benders": ("A master that gains cuts, and five subproblems", benders, 80, {}),
    "columns": ("Cutting stock, by column generation", columns, 120, {}),
    "dea": ("Data envelopment; a column of Params", envelopment, 300, {}),
}
GAP = {"mip_rel_gap": 1e-4}
INTEGER = {
    "uc": ("Unit commitment, gap 1e-4", commitment, 8, GAP),
    "uc_defaults": ("The same with no options: our gap is 0, HiGHS's 1e-4", commitment, 8, {}),
    "relax_and_fix": ("Commitment, then its LP with the integers fixed", market, 12, GAP),
}
