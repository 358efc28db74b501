import ast
import doctest
import gzip
import pickle
import re
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import secateur as sc
import secateur_strings
from secateur import testing
from secateur_strings import Search
from support import DATA, insistent, needs_data

ROOT = Path(__file__).parents[3]


@pytest.fixture
def plugins():
    plugins = sc.Plugins(discover=False)
    plugins.register(secateur_strings, "strings")
    return plugins


def first_start(text, pattern):
    return next((i for i in range(len(text)) if text[i : i + len(pattern)] == pattern), None)


def start_of(solution):
    assert solution.status == ("optimal" if solution.has_x else "infeasible")
    return solution.start if solution.has_x else None


@pytest.mark.parametrize("check", testing.checks(secateur_strings), ids=str)
def test_conformance(check):
    assert check() > 0


@pytest.mark.parametrize("seed", range(4))
def test_pruned_answers_are_the_first_matches(seed):
    """Two letters make patterns that recur, overlap, and begin with one another."""
    random = np.random.default_rng(seed)
    text = "".join(random.choice(["A", "C"], 400))
    pruner = insistent(Search(text), secateur_strings)
    for start, length in random.integers([0, 1], [400, 14], (1500, 2)):
        pattern = text[start : start + length] + random.choice(["", "", "A"])
        assert start_of(pruner.solve(pattern=pattern)) == first_start(text, pattern)
    assert pruner.stats.full_solves == 0 and pruner.memory.epoch > 0


def test_a_longer_pattern_needs_no_scan_and_a_shorter_one_does():
    pruner = insistent(Search("ACT" + "T" * 1000 + "ACGTA"), secateur_strings)
    assert pruner.solve(pattern="ACG").work > 1000
    longer = pruner.solve(pattern="ACGTA")
    assert (longer.start, longer.work) == (1003, 1)
    assert pruner.solve(pattern="AC").start == 0


def test_proofs_do_not_pile_up():
    text = "".join(np.random.default_rng(0).choice(list("ACGT"), 3000))
    pruner = insistent(Search(text), secateur_strings)
    for start in range(2000):
        pruner.solve(pattern=text[start : start + 20])
    assert len(pruner._engine.binding.backend.state) < 500


def test_batches_take_any_sequence_of_patterns():
    solver = pickle.loads(pickle.dumps(Search("GATTACA")))
    solver = sc.Solver(solver, secateur_strings)
    for patterns in (["tt", b"CA", "GG"], np.array(["TT", "CA", "GG"])):
        np.testing.assert_equal(solver.solve_batch(pattern=patterns).objective, [2, 5, np.nan])


@pytest.mark.parametrize("pattern", ["", "Aé", "A" * 257, "A\0", 7, None])
def test_bad_patterns_are_refused(pattern):
    with pytest.raises(ValueError, match="pattern"):
        sc.Solver(Search("GATTACA"), secateur_strings).solve(pattern=pattern)


def test_a_pattern_is_required():
    with pytest.raises(ValueError, match=r"pattern.*no value"):
        sc.Solver(Search("GATTACA"), secateur_strings).solve()


def test_fasta_as_people_save_it(tmp_path, plugins):
    path = tmp_path / "Two.FASTA.gz"
    text = "\ufeff\r\n>one é > more\r\nacgt\r\n\r\nNNAC \r\n>two\r\nGG\r\nTT"
    path.write_bytes(gzip.compress(text.encode()))
    assert sc.load(path, record="one", plugins=plugins).text == b"ACGTNNAC"
    assert sc.load(path, record="two", plugins=plugins).text == b"GGTT"
    with pytest.raises(ValueError, match=r"2 records.*one, two"):
        sc.load(path, plugins=plugins)
    with pytest.raises(ValueError, match="did you mean 'two'"):
        sc.load(path, record="twoo", plugins=plugins)


@pytest.mark.parametrize("text", ["", "ACGT\n", ">empty\n", ">numbered\n1 ACGT\n"])
def test_other_files_are_refused(tmp_path, plugins, text):
    (tmp_path / "bad.fa").write_text(text)
    with pytest.raises(ValueError, match=r"bad\.fa"):
        sc.load(tmp_path / "bad.fa", plugins=plugins)


@needs_data
def test_real_genomes(plugins):
    assert len(sc.load(DATA / "dna/ecoli_k12_mg1655.fna.gz", plugins=plugins).text) == 4_641_652
    phage = sc.load(DATA / "dna/lambda_phage.fa.gz", plugins=plugins)
    pruner = insistent(phage, plugins=plugins)
    # The first EcoRI and BamHI sites on lambda's published restriction map, counted from 1.
    for _ in range(3):
        assert pruner.solve(pattern="GAATTC").start + 1 == 21226
        assert pruner.solve(pattern="GGATCC").start + 1 == 5505


def test_the_kit_catches_a_proof_that_accepts_every_match():
    """The tutorial ends on this message."""

    @sc.hookimpl
    def secateur_certify(solution):
        return solution if solution.has_x else []

    careless = SimpleNamespace(**vars(secateur_strings) | {"secateur_certify": secateur_certify})
    message = "secateur_certify fails on 'GATT' with what 'GATTC' needs kept"
    with pytest.raises(testing.ConformanceError, match=message):
        testing.check_plugin(careless)


def test_the_readme_runs(monkeypatch, plugins):
    monkeypatch.setattr("secateur.dispatch.binding.installed", lambda: plugins)
    result = doctest.testfile(str(ROOT / "plugins/strings/README.md"), module_relative=False)
    assert result.attempted and not result.failed


def test_the_tutorial_shows_the_plugins_own_code():
    def definitions(source):
        return {
            ast.dump(node): node.name for node in ast.parse(source).body if hasattr(node, "name")
        }

    page = (ROOT / "docs/plugin-tutorial.md").read_text()
    shown = definitions("\n".join(re.findall(r"^```python\n(.*?)^```", page, re.S | re.M)))
    for file in Path(secateur_strings.__file__).parent.glob("*.py"):
        assert not [
            name for code, name in definitions(file.read_text()).items() if code not in shown
        ]
