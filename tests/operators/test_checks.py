"""Operators used alone, outside a gate."""

from pathlib import Path

import pytest

from tests.builder import build, contract, edit, square

pytestmark = pytest.mark.usefixtures("unforked")

BOW_TIE = "POLYGON ((450000 200000, 450010 200010, 450010 200000, 450000 200010, 450000 200000))"
LEVELS = ("File", "Layer", "Column", "Geometry", "Topology", "Drift")
EVERY_LEVEL = "\n".join(
    f"Gpkg{level}CheckOperator(task_id={level.lower()!r}, path=path, contract=contract, "
    "baseline=old, retries=1)"
    for level in LEVELS
)
RULES = contract(feature_count=[50, None], columns={"id": {"unique": True}}, **{"class": "partition"})


def test_each_level_passes_a_sound_file_and_fails_on_its_own_fault(airflow, tmp_path, path):
    old = build(tmp_path / "old.gpkg", 100, columns={"id INTEGER": range(100)})
    build(path, 100, columns={"id INTEGER": range(100)})
    dag = airflow.dag(EVERY_LEVEL, path=path, contract=RULES, old=old)
    assert airflow.run(dag).state == "success"

    path.unlink()
    build(path, [BOW_TIE, square(5), square(5).buffer(2)], columns={"id INTEGER": [1, 1, 2]})
    run = airflow.run(dag)
    assert run.states.pop("file") == "success"
    assert set(run.states.values()) == {"failed"}
    assert set(run.tries.values()) == {1}
    for level in run.states:
        assert {key.partition(".")[0] for key in run.xcom(level)["failed_rules"]} == {level}
    assert "Self-intersection" in run.log("geometry")
    assert Path(run.xcom("geometry", "gpkg_report")).exists()

    edit(path, "DROP TABLE gpkg_geometry_columns")
    assert airflow.clear(run, "file").states["file"] == "failed"


def test_drift_against_a_destination_passes_a_first_run_and_writes_nothing(site):
    site.deliver(400)
    run = site.airflow.run(site.dag("GpkgDriftCheckOperator(task_id='drift', **gate)"))
    assert run.state == "success"
    assert "First run" in run.log("drift")
    assert not site.out.exists()


def test_operators_can_be_expanded(airflow, tmp_path):
    files = [str(build(tmp_path / "good.gpkg")), str(build(tmp_path / "bad.gpkg", [BOW_TIE]))]
    jobs = [{"path": file, "destination": file.replace(".gpkg", "_out.gpkg")} for file in files]
    body = """
        GpkgGeometryCheckOperator.partial(task_id="check").expand(path=files)
        GpkgPublishOperator.partial(task_id="gate").expand_kwargs(jobs)
    """
    run = airflow.run(airflow.dag(body, files=files, jobs=jobs))
    assert run.states == {
        "check[0]": "success",
        "check[1]": "failed",
        "gate[0]": "success",
        "gate[1]": "failed",
    }
    assert [uri for uri, _ in run.events] == [(tmp_path / "good_out.gpkg").as_uri()]


def test_the_log_and_the_xcoms_stay_short_when_every_row_fails(airflow, path):
    build(path, 20_000, columns={"name TEXT": ["x\n::group::forged"] * 20_000})
    rules = contract(columns={"name": {"allowed": ["a"]}})
    run = airflow.run(airflow.dag("quality_gate(path=path, contract=rules)", path=path, rules=rules))
    assert run.state == "failed"
    assert "20,000 of 20,000" in run.log("quality_gate.column")
    assert "::group::First findings" in run.log("quality_gate.column")
    assert "::group::forged" not in run.log()
    assert sum(line.ours for line in run.lines) < 200
    assert len(str(run.xcoms)) < 20_000
