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
