"""`check` and `publish`, as a user runs them."""

import hashlib
import json
import subprocess
import sys

import pytest

from airflow_gpkg_quality.cli.main import main
from fixtures.parcels import CONTRACT, write_parcels
from tests.builder import build, edit


@pytest.fixture
def destination(tmp_path):
    return tmp_path / "out" / "parcels.gpkg"


@pytest.fixture
def deliver(path, destination, capsys):
    def deliver(count=None, *options, contract=CONTRACT):
        if count is not None:
            write_parcels(path, count, total=1600)
        code = main(
            ["publish", str(path), str(destination), "--contract", str(contract), "--json", "-", *options]
        )
        report = json.loads(capsys.readouterr().out)
        assert code == (report["publication"]["status"] == "blocked")
        return report

    return deliver


def status(report):
    return report["publication"]["status"]


def blockers(report):
    return {r["rule"] for r in report["results"] if r["status"] == "failed" and r["severity"] == "error"}


def test_four_days(deliver):
    days = [status(deliver(count)) for count in (1600, 800, 810, 1560)]
    assert days == ["published", "blocked", "blocked", "published"]


@pytest.mark.parametrize(
    ("count", "damage", "rule"),
    [
        (1600, "DROP TABLE gpkg_geometry_columns", "file.conformance"),
        (1600, "UPDATE parcels SET updated_at = '2099-01-01T00:00:00.000Z' WHERE fid = 17", "column.range"),
        (64, "SELECT 1", "drift.feature_count"),
    ],
)
def test_a_bad_delivery_leaves_the_published_bytes_alone(deliver, path, destination, count, damage, rule):
    deliver(1600)
    published = destination.read_bytes()
    edit(write_parcels(path, count, total=1600), damage)
    assert rule in blockers(deliver())
    assert destination.read_bytes() == published


def test_the_manifest_describes_the_published_bytes(deliver, path, destination):
    assert any("First run" in note for note in deliver(1600)["notes"])
    manifest = json.loads(destination.with_name("parcels.manifest.json").read_text())
    assert manifest["sha256"] == hashlib.sha256(path.read_bytes()).hexdigest()
    assert (manifest["format"], manifest["bytes"]) == (1, destination.stat().st_size)
    assert (manifest["contract"]["name"], manifest["contract"]["version"]) == ("parcels", 3)
    layer = manifest["layers"]["parcels"]
    assert (layer["count"], layer["crs"], layer["columns"]["uprn"]) == (1600, "EPSG:27700", "TEXT")
    assert layer["extent"] == pytest.approx([420_000, 120_000, 421_605, 121_605], abs=1)
    assert status(deliver()) == "unchanged"


def test_a_published_file_without_a_manifest_is_measured(deliver, destination):
    write_parcels(destination, 1600)
    destination.with_name("parcels.manifest.json").write_text("{broken")
    assert "drift.feature_count" in blockers(deliver(64))
    assert status(deliver(1590)) == "published"


def test_a_published_file_that_cannot_be_measured_is_no_first_run(deliver, destination):
    destination.parent.mkdir()
    destination.write_text("not a database")
    assert "drift.layers" in blockers(deliver(64))
    assert status(deliver(None, "--override", "The old file is corrupt")) == "published"


def test_an_override_is_recorded_and_can_be_narrowed(deliver, destination):
    deliver(1600)
    sha256 = deliver(800)["manifest"]["sha256"]
    reason = ("--override", "Boundary change")
    assert (
        "does not name drift"
        in deliver(None, *reason, "--override-rule", "column.range")["publication"]["message"]
    )
    assert status(deliver(None, *reason, "--override-sha256", "0" * 64)) == "blocked"
    assert (
        status(deliver(None, *reason, "--override-rule", "drift.*", "--override-sha256", sha256))
        == "published"
    )
    recorded = json.loads(destination.with_name("parcels.manifest.json").read_text())["publication"][
        "override"
    ]
    assert recorded["reason"] == "Boundary change" and "drift.feature_count" in recorded["rules"]


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        ("DROP TABLE gpkg_geometry_columns", "fault of the file itself"),
        ("ALTER TABLE parcels RENAME COLUMN uprn TO ref", "could not be checked"),
        ("ALTER TABLE parcels RENAME COLUMN area_m2 TO area", "was never checked"),
        ("UPDATE gpkg_geometry_columns SET srs_id = 4326", "was never checked"),
    ],
)
def test_what_no_override_passes(deliver, path, destination, damage, cause):
    edit(write_parcels(path, 100), damage)
    assert cause in deliver(None, "--override", "Urgent")["publication"]["message"]
    assert not destination.exists()


def test_a_blocked_delivery_can_be_kept_in_quarantine(deliver, path, tmp_path):
    deliver(5, "--quarantine", str(tmp_path / "held"))
    (kept,) = (tmp_path / "held").rglob("parcels.gpkg")
    assert kept.read_bytes() == path.read_bytes()
    assert "layer.feature_count" in blockers(json.loads(kept.with_name("report.json").read_text()))


def test_check_compares_with_a_baseline_and_verifies_a_published_file(deliver, path, destination):
    deliver(1600)
    write_parcels(path, 64)
    assert main(["check", str(path)]) == 0
    for baseline in (destination, destination.with_name("parcels.manifest.json")):
        assert main(["check", str(path), "--baseline", str(baseline)]) == 1
    assert main(["check", str(destination), "--verify"]) == 0
    edit(destination, "UPDATE parcels SET uprn = '1' WHERE fid = 1")
    assert main(["check", str(destination), "--verify"]) == 1


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("check absent.gpkg", "does not exist"),
        ("check .", "is a folder"),
        ("check parcels.gpkg --contract absent.yaml", "cannot read the contract"),
        ("check parcels.gpkg --baseline absent.json", "absent.json"),
        ("check parcels.gpkg --sample 0", "at least 1"),
        ("check parcels.gpkg --json parcels.gpkg", "would overwrite"),
        ("publish parcels.gpkg out.gpkg --json out.gpkg", "would overwrite"),
        ("summary . -o parcels.gpkg", "would overwrite"),
        ("publish parcels.gpkg parcels.gpkg", "destination itself"),
        ("publish parcels.gpkg out.gpkg --override=", "needs a reason"),
    ],
)
def test_could_not_run(path, monkeypatch, capsys, words, cause):
    monkeypatch.chdir(build(path).parent)
    assert main(words.split()) == 2
    captured = capsys.readouterr()
    assert cause in captured.err and not captured.out


def test_the_command_imports_nothing_heavy(path, destination):
    script = (
        "import sys; from airflow_gpkg_quality.cli.main import main; main(sys.argv[1:]);"
        "print({'airflow', 'great_expectations', 'pandas', 'pyogrio', 'fsspec'} & set(sys.modules))"
    )
    command = [sys.executable, "-c", script, "publish", build(path), destination]
    assert subprocess.run(command, capture_output=True, text=True, check=True).stdout.endswith("set()\n")
