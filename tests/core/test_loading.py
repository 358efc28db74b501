import pytest

import secateur as sc


def test_only_an_install_that_would_help_is_suggested(tmp_path, monkeypatch):
    (tmp_path / "reader_of_abc.py").write_text(
        'import secateur as sc\nsc.require("absent_library")\nSECATEUR_READS = (".abc",)\n'
    )
    (info := tmp_path / "reader_of_abc-1.dist-info").mkdir()
    (info / "METADATA").write_text("Name: reader_of_abc\nVersion: 1\n")
    (info / "entry_points.txt").write_text("[secateur.backends]\nabc = reader_of_abc\n")
    monkeypatch.syspath_prepend(tmp_path)
    for name, helps in ("m.abc", True), ("m.xyz", False):
        (tmp_path / name).touch()
        with pytest.raises(sc.PluginError, match="no plugin reads") as raised:
            sc.load(tmp_path / name, plugins=sc.Plugins())
        assert ("pip install" in str(raised.value)) == helps
        assert ("absent_library" in str(raised.value)) == helps


def test_refusals_list_the_formats_that_plugins_state(tmp_path):
    class Scribe:
        SECATEUR_READS, SECATEUR_WRITES = (".in",), (".out",)

        @sc.hookimpl
        def secateur_solve(self):
            return None

    plugins = sc.Plugins(discover=False)
    plugins.register(Scribe(), "scribe")
    (path := tmp_path / "model.lp").touch()
    with pytest.raises(sc.PluginError, match=r"Those installed read \.in$"):
        sc.load(path, plugins=plugins)
    with pytest.raises(sc.PluginError, match=r"'model.lp'. Those installed write \.out$"):
        sc.Solver(sc.LinearProblem([1]), plugins=plugins).relaxation().write(path)
