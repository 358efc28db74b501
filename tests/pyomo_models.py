"""Pyomo models for tests, and their answers from Pyomo's own HiGHS interface."""

import numpy as np
import pyomo.environ as pyo
import pytest


def plant(sense=pyo.maximize, integer=False):
    """A small model with Params everywhere, and most of what Pyomo offers to a linear one."""
    m, random = pyo.ConcreteModel(), np.random.default_rng(0)
    m.goods = pyo.Set(initialize=["tea", "rye", "oil, raw"])
    m.days = pyo.RangeSet(3)

    def drawn(low, high, *sets):
        return pyo.Param(*sets, initialize=lambda *_: random.uniform(low, high), mutable=True)

    m.price = drawn(1, 5, m.goods, m.days)
    m.use = drawn(1, 2, m.goods)
    m.hours = drawn(8, 12, m.days)
    m.most = drawn(3, 5, m.goods)
    m.fee, m.efficiency, m.rent = drawn(0.1, 0.5), drawn(0.8, 0.9), drawn(5, 9)
    m.width = pyo.Param(initialize=2)
    m.unused = pyo.Var(initialize=7)
    m.make = pyo.Var(
        m.goods,
        m.days,
        domain=pyo.NonNegativeIntegers if integer else pyo.NonNegativeReals,
        bounds=lambda m, good, _: (m.fee - 1, m.most[good]),
    )
    m.overtime = pyo.Var(bounds=(0, 3))
    m.overtime.fix(1.5)
    m.rate = pyo.Var()
    m.rate.fix(0.3)
    m.spare = pyo.Var()
    m.total = pyo.Expression(m.days, rule=lambda m, day: sum(m.make[:, day]))

    def shift(block, day):
        work = sum(m.use[good] * m.make[good, day] for good in m.goods)
        block.time = pyo.Constraint(expr=work <= m.hours[day] + m.overtime)
        block.mix = pyo.Block()
        difference = m.make["tea", day] - m.make["rye", day] / m.efficiency + 0.25
        block.mix.band = pyo.Constraint(expr=(-m.width, difference, m.width * m.efficiency))

    m.shift = pyo.Block(m.days, rule=shift)
    m.balance = pyo.Constraint(expr=m.spare + m.rate * m.total[1] == m.hours[1] / 3)
    m.least = pyo.Constraint(expr=m.fee + 1 <= m.total[2])
    m.idle = pyo.Block()
    m.idle.stop = pyo.Constraint(expr=m.total[3] <= 1)
    m.idle.deactivate()
    income = sum((m.price[key] * m.efficiency - m.fee) * m.make[key] for key in m.make)
    profit = income + 0.1 * m.spare - m.rent * m.overtime + m.rent**2 / 10
    m.profit = pyo.Objective(expr=profit if sense == pyo.maximize else -profit, sense=sense)
    m.dual = pyo.Suffix(direction=pyo.Suffix.IMPORT)
    m.rc = pyo.Suffix(direction=pyo.Suffix.IMPORT)
    return m


def square():
    m = pyo.ConcreteModel()
    m.x, m.flag = pyo.Var([0, 1], bounds=(0, 3)), pyo.BooleanVar()
    m.p = pyo.Param(initialize=1, mutable=True)
    m.total = pyo.Objective(expr=m.x[0] + m.x[1], sense=pyo.maximize)
    return m


def knapsack(items, rows, seed=0):
    """A multi-row knapsack, which is hard to prove optimal from about 60 x 10."""
    m, weights = pyo.ConcreteModel(), np.random.default_rng(seed).integers(1, 1000, (rows, items))
    m.x = pyo.Var(range(items), domain=pyo.Binary)
    m.value = pyo.Objective(
        expr=sum(float(w + 200) * m.x[i] for i, w in enumerate(weights.mean(axis=0))),
        sense=pyo.maximize,
    )
    m.fit = pyo.ConstraintList()
    for row in weights.tolist():
        m.fit.add(sum(w * m.x[i] for i, w in enumerate(row)) <= sum(row) // 2)
    return m


def objective_of(model):
    return next(model.component_data_objects(pyo.Objective, active=True))


def reference(model):
    """Return a solved clone of the model, or None if it has no optimum."""
    twin = model.clone()
    if not is_continuous(twin):
        twin.del_component("dual")
        twin.del_component("rc")
    for variable in twin.component_data_objects(pyo.Var):
        if variable.fixed:
            variable.domain = pyo.Reals
    solver = pyo.SolverFactory("appsi_highs")
    results = solver.solve(twin, load_solutions=False, options={"mip_rel_gap": 0})
    if not pyo.check_optimal_termination(results):
        return None
    twin.solutions.load_from(results)
    return twin


def is_continuous(model):
    return all(v.is_continuous() or v.fixed for v in model.component_data_objects(pyo.Var))


def assert_solved(model, duals=False):
    """Check that the model holds a feasible point as good as the reference's."""
    twin = reference(model)
    assert pyo.value(objective_of(model)) == pytest.approx(pyo.value(objective_of(twin)), abs=1e-6)
    for constraint in model.component_data_objects(pyo.Constraint, active=True):
        assert constraint.slack() >= -1e-6, constraint.name
        if duals:
            theirs = twin.dual[twin.find_component(constraint.name)]
            assert model.dual[constraint] == pytest.approx(theirs, abs=1e-6), constraint.name
    if duals:
        assert len(model.rc)
        for variable, cost in model.rc.items():
            assert cost == pytest.approx(twin.rc[twin.find_component(variable.name)], abs=1e-6)


class RandomModel:
    """A model under random edits of every kind. Generic numbers make its duals unique."""

    def __init__(self, seed):
        self.random, m = np.random.default_rng(seed), pyo.ConcreteModel()
        self.model = m
        m.p = pyo.Param(range(6), initialize=lambda *_: self.number(), mutable=True)
        m.x, m.factor, m.rows = pyo.VarList(), pyo.Var(), pyo.ConstraintList()
        m.factor.fix(self.number())
        m.named = pyo.Expression(range(2), initialize=0)
        m.parts, m.goal = pyo.Block(pyo.Any), pyo.Objective(expr=0)
        m.dual, m.rc = (pyo.Suffix(direction=pyo.Suffix.IMPORT) for _ in range(2))
        for step in *(6 * [self.add_variable]), self.set_named, *(4 * [self.add_row]):
            step()
        self.set_objective()
        self.edits = [getattr(self, name) for name in dir(self) if name.startswith(self.VERBS)]

    VERBS = ("add_", "set_", "switch_", "delete_", "rebuild")

    def edit(self):
        for _ in range(self.random.integers(1, 4)):
            self.pick(self.edits)()

    def pick(self, items):
        items = list(items)
        return items[self.random.integers(len(items))]

    def number(self):
        return float(self.random.uniform(0.5, 2))

    def coefficient(self):
        m, p = self.model, self.pick(self.model.p.values())
        return self.pick([1, 1, -1, p, -p, p * m.p[0], 1 / p, m.factor]) * self.number()

    def body(self):
        terms = [self.coefficient() * self.pick(self.model.x.values()) for _ in range(3)]
        return sum(terms) + self.pick([0, 0.1, *self.model.named.values()])

    def relation(self):
        body, side = self.body(), self.number() * self.pick([1, *self.model.p.values()])
        return self.pick([body <= side, body >= -side, (-side, body, 2), body <= self.body() + 1])

    def row(self):
        return self.pick(self.model.rows.values())

    def add_variable(self):
        x = self.model.x.add()
        x.bounds = -self.number(), self.number()
        self.model.goal.expr += self.coefficient() * x
        if len(self.model.rows) and not (row := self.row()).equality:
            row.set_value((row.lower, row.body + self.number() * x, row.upper))

    def add_row(self):
        self.model.rows.add(self.relation())

    def add_block(self):
        self.model.parts[len(self.model.parts)].row = pyo.Constraint(expr=self.relation())

    def delete_row(self):
        if len(self.model.rows) > 2:
            del self.model.rows[self.row().index()]

    def switch_row(self):
        row = self.pick([*self.model.rows.values(), *self.model.parts.values()])
        row.deactivate() if row.active else row.activate()

    def switch_fixing(self):
        x = self.pick(self.model.x.values())
        x.unfix() if x.fixed else x.fix(self.number() / 20, skip_validation=True)

    def switch_sense(self):
        self.model.goal.sense = -self.model.goal.sense

    def set_row(self):
        self.row().set_value(self.relation())

    def set_named(self):
        self.model.named[self.pick([0, 1])] = self.coefficient() * self.pick(self.model.x.values())

    def set_params(self):
        self.pick(self.model.p.values()).value = self.number()
        self.model.factor.value = self.number()

    def set_bounds(self):
        upper = self.pick([1, *self.model.p.values()]) * self.number()
        self.pick(self.model.x.values()).bounds = -self.number(), upper

    def set_domains(self):
        self.model.x.domain = pyo.Reals
        domain = self.pick([pyo.Integers, pyo.Binary, pyo.NonNegativeReals, pyo.UnitInterval])
        self.pick(self.model.x.values()).domain = domain

    def set_objective(self):
        costs = sum(self.coefficient() * x for x in self.model.x.values())
        self.model.goal.set_value(costs + self.body())

    def rebuild(self):
        self.model = self.model.clone()
