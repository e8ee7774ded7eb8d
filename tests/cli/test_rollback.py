import json

import pytest

from airflow_gpkg_quality.cli.main import main
from airflow_gpkg_quality.storage import locate
from tests.builder import build


@pytest.fixture
def deliveries(tmp_path):
    return [build(tmp_path / f"{count}.gpkg", count) for count in (100, 101, 102)]


def test_a_rollback_from_the_command_line(store, deliveries, capsys):
    destination = f"{store}/parcels.gpkg"
    for delivery in deliveries:
        assert main(["publish", str(delivery), destination]) == 0
    assert main(["rollback", destination, "--reason", "Bad survey"]) == 0
    assert "Rolled back" in capsys.readouterr().out
    assert locate(destination).read_bytes() == deliveries[1].read_bytes()
    assert b"Bad survey" in (locate(store) / "parcels.manifest.json").read_bytes()

    assert main(["rollback", destination, "--list", "--json", "-"]) == 0
    versions = json.loads(capsys.readouterr().out)["versions"]
    states = [(version["features"], version["state"]) for version in versions]
    assert states == [(101, "current"), (102, "rolled back"), (100, "kept")]

    assert main(["rollback", destination, "--to", versions[1]["sha256"][:8], "--json", "-"]) == 0
    assert json.loads(capsys.readouterr().out)["manifest"]["publication"]["rollback"]
    assert locate(destination).read_bytes() == deliveries[2].read_bytes()


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ([], "no earlier version"),
        (["--to", "abcdef"], "does not name"),
        (["--list", "--to", "abcdef"], "changes nothing"),
        (["--list", "--json", "parcels.gpkg"], "would overwrite"),
        (["--list", "--json", "parcels.manifest.json"], "would overwrite"),
    ],
)
def test_a_rollback_that_cannot_run_exits_with_2(options, cause, deliveries, tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert main(["publish", str(deliveries[0]), "parcels.gpkg"]) == 0
    assert main(["rollback", "parcels.gpkg", *options]) == 2
    assert cause in capsys.readouterr().err
    assert (tmp_path / "parcels.gpkg").read_bytes() == deliveries[0].read_bytes()
