import io
import json
import zipfile
from functools import cached_property

import numpy as np
import pytest
from scipy import sparse

import secateur as sc
from secateur import archive

ARRAYS = {
    "scalar": np.array(2.5),
    "a/b": np.asfortranarray(np.arange(6, dtype=np.int8).reshape(2, 3)),
    "empty": np.zeros((0, 3)),
    "text": np.array(["é", "no"]),
}


@pytest.fixture
def path(tmp_path):
    archive.write(tmp_path / "file", "test", {"n": 2**100}, ARRAYS)
    return tmp_path / "file"


def rewrite(path, name, data, **options):
    with zipfile.ZipFile(path) as old:
        members = {member: old.read(member) for member in old.namelist()} | {name: data}
    with zipfile.ZipFile(path, "w", **options) as new:
        for member, content in members.items():
            new.writestr(member, content)


def test_what_is_written_is_read(path):
    header, arrays = archive.read(path, "test")
    assert header == {"n": 2**100} and arrays.keys() == ARRAYS.keys()
    for name, array in arrays.items():
        np.testing.assert_array_equal(array, ARRAYS[name], strict=True)


def test_every_truncation_is_named(path):
    data = path.read_bytes()
    for length in range(0, len(data), 7):
        path.write_bytes(data[:length])
        with pytest.raises(ValueError, match="truncated"):
            archive.read(path, "test")


def test_other_kinds_and_newer_formats_are_named(path):
    with pytest.raises(ValueError, match="is a test file, not a pruner file"):
        archive.read(path, "pruner")
    rewrite(path, "secateur.json", json.dumps({"format": archive.FORMAT + 1}))
    with pytest.raises(ValueError, match="newer format"):
        archive.read(path, "test")
    path.write_text("a,b\n1,2\n")
    with pytest.raises(ValueError, match="is not a test file"):
        archive.read(path, "test")


@pytest.mark.parametrize(("dtype", "shape"), [("<f8", (10**15,)), ("|O", (1,))])
def test_absurd_sizes_and_objects_are_refused(path, dtype, shape):
    member = io.BytesIO()
    header = {"descr": dtype, "fortran_order": False, "shape": shape}
    np.lib.format.write_array_header_1_0(member, header)
    rewrite(path, "empty.npy", member.getvalue() + bytes(8))
    with pytest.raises(ValueError, match="damaged"):
        archive.read(path, "test")


def test_nothing_is_decompressed(path):
    rewrite(path, "empty.npy", bytes(10**6), compression=zipfile.ZIP_DEFLATED)
    with pytest.raises(ValueError, match="compressed"):
        archive.read(path, "test")


def test_a_failed_write_leaves_the_old_file_and_no_other(path):
    before = path.read_bytes()
    with pytest.raises(ValueError, match="cannot save 'bad'"):
        archive.write(path, "test", {}, {"good": np.ones(3), "bad": np.array([None])})
    assert path.read_bytes() == before and list(path.parent.iterdir()) == [path]


class Search(sc.Problem):
    def __init__(self, text, letters=frozenset("acgt")):
        super().__init__(4, [sc.Parameter("cost", np.ones(4))])
        self.text, self.letters, self._cache = text, letters, object()

    @cached_property
    def upper(self):
        return self.text.upper()

    def objective(self, x, values):
        return 0.0


def test_fingerprints_never_change():
    """Saved files hold these."""
    problems = [
        sc.LinearProblem([1, 2], [[1, 1]], row_upper=1),
        sc.ShortestPath([(1, 2)], [1], 1, 2),
        sc.Coverage([[0.5, 0], [0, 1]], budget=1),
        Search("acca"),
    ]
    found = [archive.fingerprint(problem)[:12] for problem in problems]
    assert found == ["cd41750422ec", "034e97aac92d", "cc24ec63cfff", "4782d5888a4e"]


def test_fingerprints_follow_the_problem_and_not_its_spelling():
    def linear(A=((1, 0), (1, 1)), **changes):
        return sc.LinearProblem(**{"cost": [1, 2], "A": A} | changes)

    edges, used = [(1, 2), (2, 3), (1, 3)], Search("acca")
    assert used.upper and archive.fingerprint(used) == archive.fingerprint(Search("acca"))
    same = linear(sparse.coo_array(np.float32([[1, 0], [1, 1]])), lower=[-0.0, 0])
    assert archive.fingerprint(same) == archive.fingerprint(linear())
    different = [
        *(linear(), linear([[0, 1], [1, 1]]), linear(integer=True), linear(sense="max")),
        *(linear(upper=4), linear(cost=[2, 1]), Search("acca"), Search("accc")),
        sc.ShortestPath(edges, [1] * 3, 1, 3),
        sc.ShortestPath(edges, [1] * 3, 1, 2),
        sc.ShortestPath(edges, [1] * 3, 1, 3, directed=False),
        sc.ShortestPath(edges, [1] * 3, 1, 3, zones=[2]),
    ]
    assert len(set(map(archive.fingerprint, different))) == len(different)
