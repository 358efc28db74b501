"""The kit passes a sound plugin, and catches a plugin broken in each way."""

import re
from dataclasses import replace

import numpy as np
import pytest

import secateur as sc
from secateur import hookimpl, testing
from secateur.dispatch.registry import checked
from toy import Cheapest, PruningScanner, pick

PICK = Cheapest(4)
KNAPSACK = sc.LinearProblem([3, 2], [[2, 2]], row_upper=3, upper=1, integer=True, sense="max")
PACKINGS = [[0, 0], [1, 0], [0, 1]]


def cheapest(name, cost, **more):
    x = np.eye(4)[np.argmin(cost)]
    return testing.Example(
        name, PICK, {"cost": cost}, objective=min(cost), x=x, points=np.eye(4), **more
    )


class Sound(PruningScanner):
    """Every hook but write, follow and relax, for a problem type that the kit has never seen."""

    @hookimpl
    def secateur_examples(self):
        return [
            cheapest("first", [1, 2, 3, 4], source=range(4)),
            cheapest("last", [2.5, 3, 2, 1.5], worst=2.2),
            cheapest("second", [7, -1, 0, 3], feasible=lambda x: x.sum() == 1),
        ]

    @hookimpl
    def secateur_load(self, source):
        return Cheapest(len(source)) if isinstance(source, range) else None

    @hookimpl
    def secateur_open(self, problem):
        if isinstance(problem, Cheapest):
            return sc.Offer(50, "it scans", dict, universe=problem.size)

    @hookimpl
    def secateur_solve_batch(self, instances):
        return sc.Batch.of([Sound.secateur_solve(self, values) for values in instances], 4)

    @hookimpl
    def secateur_solve_each(self, costs):
        return np.eye(costs.shape[1])[costs[:, :4].argmin(axis=1)]

    @hookimpl
    def secateur_solve_restricted_batch(self, instances, memory):
        return sc.Batch.of([self.secateur_solve_restricted(v, memory) for v in instances], 4)

    @hookimpl
    def secateur_certify_batch(self, instances, batch):
        return [Sound.secateur_certify(self, *pair) for pair in zip(instances, batch, strict=True)]

    @hookimpl
    def secateur_screen_batch(self, instances, memory):
        found = [best(values) for values in instances]
        return sc.Batch.of([s if s.x @ memory.mask else sc.Solution("failed") for s in found], 4)

    @hookimpl
    def secateur_solve_smoothed(self, values, gamma):
        aim = -values["cost"] / (2 * gamma)  # Its projection onto the simplex is the answer.
        x = np.maximum(aim - ((np.sort(aim)[::-1].cumsum() - 1) / np.arange(1, 5)).max(), 0)
        return sc.Solution("optimal", values["cost"] @ x, x, evidence=(x > 0, gamma))

    @hookimpl
    def secateur_smoothed_vjp(self, solution, cotangent):
        free, gamma = solution.evidence
        return {"cost": free * (cotangent[free].mean() - cotangent) / (2 * gamma)}


class SoundCutter:
    @hookimpl
    def secateur_examples(self):
        return [testing.Example("two items", KNAPSACK, objective=3, x=[1, 0], points=PACKINGS)]

    @hookimpl
    def secateur_open(self, problem):
        return sc.Offer(50, "it cuts") if problem is KNAPSACK else None

    @hookimpl
    def secateur_relax(self):
        return relaxation([[2, 2], [1, 1]], [3, 1])


def relaxation(A, sides, cost=(3, 2)):
    return sc.LinearProblem(cost, A, row_upper=sides, upper=1, sense="max")


BROKEN = {}


def breaks(law, message, base=Sound):
    """Declare a plugin: `base` with one hook replaced by this function."""

    def declare(function):
        hook = re.match(r"secateur_\w+", message).group()
        name = function.__name__
        plugin = type(name, (base,), {hook: hookimpl(function)})
        BROKEN[name] = plugin, law, message

    return declare


def best(values):
    return pick(values["cost"], np.arange(4), 4)


@breaks("examples hold", "secateur_examples fails on 'mistyped'.* is worth 1")
def contradicts_itself(self):
    return [replace(cheapest("mistyped", [1, 2, 3, 4]), objective=2)]


@breaks("can be used", "secateur_open fails on 'every example'.*secateur_examples")
def takes_nothing(self):
    return None


@breaks("loads the known problem", "secateur_load fails on 'first'.*5 variables")
def misreads(self, source):
    return Cheapest(len(source) + 1) if isinstance(source, range) else None


@breaks("declines foreign sources", "secateur_load fails on 'a foreign object'")
def reads_anything(self):
    return Cheapest(4)


@breaks("writes what loads again", "secateur_write fails on 'production plan.* as .lp.*1 variables")
def writes_another_problem(self, path):
    if path.suffix == ".lp":
        return path.write_text("Maximize\n obj: x\nSubject To\n c: x <= 1\nEnd\n") > 0


@breaks("declines foreign problems", "secateur_open fails on 'a foreign problem type'")
def takes_anything(self):
    return sc.Offer(99, "it is greedy")


@breaks("gives the known answers", "secateur_solve fails on 'last'.*optimum is 1.5")
def skips_an_item(self, values):
    return pick(values["cost"], np.arange(3), 3)


@breaks("gives the known answers", "secateur_solve fails on 'first'.*given as 2.0")
def misstates_the_objective(self, values):
    return sc.Solution("optimal", best(values).objective + 1, best(values).x)


@breaks("gives the known answers", "secateur_solve fails on 'first'.*'infeasible'")
def misstates_the_status(self):
    return sc.Solution("infeasible")


@breaks("gives the known answers", "secateur_solve fails on 'second'.*not feasible")
def picks_two(self, values):
    return sc.Solution("optimal", best(values).objective, best(values).x + (values["cost"] == 0))


@breaks("gives the known answers", "secateur_solve fails on 'last'.*guaranteed 2.2")
def approximates_badly(self, values):
    return sc.Solution("approximate", values["cost"][0], np.eye(4)[0])


@breaks("gives the known answers", "secateur_solve fails on 'first': ZeroDivisionError")
def crashes(self):
    return 1 / 0


@breaks("leaks no state", "secateur_solve fails on 'last' after 'first'")
def keeps_the_first_costs(self, state, values):
    return best({"cost": state.setdefault("cost", values["cost"].copy())})


@breaks("leaks no state", "secateur_solve fails on 'last'.*read after later solves")
def reuses_its_array(self, state, values):
    x = state.setdefault("x", np.zeros(4))
    x[:] = best(values).x
    return sc.Solution("optimal", best(values).objective, x)


@breaks("leaks no state", "secateur_solve fails on 'last'.*read after later solves")
def reads_the_callers_array_late(self, values):
    return sc.Solution("optimal", best(values).objective, lambda: best(values).x)


@breaks("survives a stale warm start", "secateur_solve fails on 'last' with the memory of 'first'")
def trusts_its_warm_start(self, values, memory):
    arrays = {} if memory is None else memory.arrays
    return pick(values["cost"], arrays.setdefault("best", best(values).x.nonzero()[0]), 1)


@breaks("is honest when stopped", "secateur_solve fails on 'last' with no time left")
def calls_a_guess_optimal(self, values, time_limit):
    return pick(values["cost"], np.arange(4 if time_limit else 1), 1)


@breaks("batches give the known answers", "secateur_solve_batch fails on 'first'")
def reverses_a_batch(self, instances):
    return sc.Batch.of([best(values) for values in instances][::-1], 4)


@breaks("whole universe gives the full answer", "secateur_solve_restricted fails on 'last'")
def ignores_an_element(self, values, memory):
    return pick(values["cost"], memory.kept[memory.kept < 3], 1)


@breaks("minimal set gives the full answer", r"secateur_extract fails on 'last'.*\[0\] kept")
def extracts_the_wrong_element(self):
    return np.array([0])


@breaks("minimal set gives the full answer", "secateur_extract fails on 'first'.*integers")
def extracts_a_mask(self, solution):
    return solution.x > 0


@breaks("accepts no wrong answer", "secateur_certify fails on 'first'.*accepted a wrong answer")
def accepts_any_item(self, solution):
    return solution if solution.has_x else []


@breaks("accepts no wrong answer", "secateur_certify fails on 'last'.*repaired it into a wrong")
def repairs_badly(self, values):
    return pick(values["cost"], np.arange(3), 3)


@breaks("distrusts its memory", "secateur_certify fails on .* shuffled")
def trusts_its_arrays(self, values, memory):
    return pick(values["cost"], memory.arrays.setdefault("order", np.arange(40))[:4] % 4, 4)


@breaks("batches accept no wrong answer", "secateur_certify_batch fails on 'first'")
def accepts_any_batch(self, batch):
    return list(batch)


@breaks("batches accept no wrong answer", "secateur_solve_restricted_batch fails on 'first'")
def ignores_what_is_kept(self, instances):
    return sc.Batch.of([pick(values["cost"], np.array([2]), 1) for values in instances], 4)


@breaks("several problems get their own answers", "secateur_solve_each fails on 'first'.*padding")
def chooses_from_the_padding(self, costs):
    return np.eye(costs.shape[1])[costs.argmin(axis=1)]


@breaks("screening settles nothing wrongly", "secateur_screen_batch fails on 'last' after 'first'")
def screens_without_proof(self, instances, memory):
    if len(memory.kept):
        return sc.Batch.of([pick(values["cost"], memory.kept, 1) for values in instances], 4)


@breaks("serves a pruner", "secateur_certify fails on .* in a stream through sc.Pruner")
def grows_careless(self, values, solution, memory):
    return sc.Solution("infeasible") if memory.round > 6 else best(values)


@breaks("cuts are valid", r"secateur_relax fails on 'two items'.*point \[0. 1.\]", SoundCutter)
def cuts_by_the_objective(self):
    return relaxation([[2, 2], [0, 1]], [3, 0])


@breaks("cuts are valid", "secateur_relax fails on 'two items'.*breaks a row", SoundCutter)
def loses_a_row(self):
    return relaxation([[1, 0]], [1])


@breaks("cuts are valid", "secateur_relax fails on 'two items'.*has 2 cuts", SoundCutter)
def ignores_max_cuts(self):
    return relaxation([[2, 2], [1, 1], [3, 3]], [3, 1, 3])


@breaks("cuts are valid", "secateur_relax fails on 'two items'.*objective", SoundCutter)
def relaxes_other_costs(self):
    return relaxation([[2, 2]], [3], cost=[1, 1])


@breaks("smoothed solutions are optimal", "secateur_solve_smoothed fails on 'last'.*not optimal")
def halves_the_penalty(self, values, gamma):
    return Sound.secateur_solve_smoothed(self, values, gamma / 2)


@breaks("gradients match finite differences", "secateur_smoothed_vjp fails on 'last'.*slope")
def doubles_the_gradient(self, solution, cotangent):
    return Sound.secateur_smoothed_vjp(self, solution, 2 * cotangent)


class SoundFollower:
    """Its state holds the number of items."""

    @hookimpl
    def secateur_examples(self):
        more = testing.Example("five items", Cheapest(5), {"cost": [5, 4, 3, 2, 1]}, objective=1)
        return [*Sound.secateur_examples(self), more]

    @hookimpl
    def secateur_open(self, problem):
        if isinstance(problem, Cheapest):
            return sc.Offer(50, "it scans", lambda: {"items": problem.size})

    @hookimpl
    def secateur_solve(self, state, values):
        return pick(values["cost"], np.arange(state["items"]), 1)

    @hookimpl
    def secateur_follow(self, problem, state):
        state["items"] = problem.size
        return True


@breaks("leaves nothing behind", "secateur_follow fails on 'five items' after", SoundFollower)
def keeps_its_old_items(self):
    return True


class Forgetful(Sound):
    @hookimpl
    def secateur_solve_smoothed(self, state, values, gamma):
        state["latest"] = Sound.secateur_solve_smoothed(self, values, gamma)
        return state["latest"]


@breaks("gradients match finite differences", "secateur_smoothed_vjp.*other forward", Forgetful)
def differentiates_the_latest_pass(self, state, cotangent):
    return Sound.secateur_smoothed_vjp(self, state["latest"], cotangent)


def law_of(check):
    return str(check).partition(": ")[2]


@pytest.mark.parametrize("plugin", [Sound(), SoundCutter(), SoundFollower(), Forgetful()])
def test_sound_plugins_pass_and_every_check_has_cases(plugin):
    assert all(check() for check in testing.checks(plugin))


@pytest.mark.parametrize("name", BROKEN)
def test_a_broken_plugin_fails_with_its_hook_and_case(name):
    plugin, law, message = BROKEN[name]
    (check,) = (check for check in testing.checks(plugin()) if law_of(check) == law)
    with pytest.raises(testing.ConformanceError, match=f"plugin '{name}': {message}"):
        check()


def test_every_law_has_a_broken_plugin_and_every_hook_a_law():
    checks = [check for plugin, _, _ in BROKEN.values() for check in testing.checks(plugin())]
    elsewhere = {"does not depend on units"}  # In test_linear_laws.py.
    assert set(map(law_of, checks)) == {law for _, law, _ in BROKEN.values()} | elsewhere
    hooks = vars(sc.Plugins(discover=False).hooks(checked("sound", Sound())))
    assert set(hooks) == {message.split()[0].partition(".")[0] for _, _, message in BROKEN.values()}


def test_one_error_lists_every_broken_law():
    with pytest.raises(testing.ConformanceError) as caught:
        testing.check_plugin(BROKEN["extracts_the_wrong_element"][0]())
    assert "secateur_extract" in str(caught.value) and "secateur_solve " not in str(caught.value)


def test_a_hook_that_core_would_never_call_is_reported():
    class Lonely(Sound):
        secateur_extract = None

    with pytest.raises(testing.ConformanceError, match="never calls it without secateur_extract"):
        testing.check_plugin(Lonely())
