import json

from airflow_gpkg_quality.cli.main import main
from fixtures.parcels import write_parcels


def test_an_override_of_other_rules_does_not_undo_a_rollback(tmp_path, capsys):
    good, bad, destination = (tmp_path / name for name in ("good.gpkg", "bad.gpkg", "out/parcels.gpkg"))
    for path, count in ((good, 100), (bad, 101)):
        write_parcels(path, count, total=101)
        assert main(["publish", str(path), str(destination)]) == 0
    assert main(["rollback", str(destination)]) == 0

    again = ["publish", str(bad), str(destination), "--override", "Bulk import", "--override-rule"]
    assert main([*again, "drift.*"]) == 1
    assert "it does not name rollback" in capsys.readouterr().out
    assert destination.read_bytes() == good.read_bytes()

    assert main([*again, "rollback"]) == 0
    manifest = json.loads(destination.with_suffix(".manifest.json").read_text())
    assert manifest["publication"]["override"]["rules"] == ["rollback"]
