"""The gate's promise, in real DAG runs."""

import json
import shutil
import sqlite3
from contextlib import closing
from datetime import timedelta
from pathlib import Path

import pytest

from airflow_gpkg_quality.cli.main import main
from fixtures.parcels import CONTRACT
from tests.builder import contract, edit
from tests.gates import outcomes

pytestmark = pytest.mark.usefixtures("unforked")

SCAN, BLOCKED, PUBLISH = (f"quality_gate.{name}" for name in ("scan", "blocked", "publish"))
LEVELS = ("file", "layer", "column", "geometry", "topology", "drift")


def test_three_kinds_of_bad_delivery_are_refused_by_a_dag_run_and_by_the_cli(site):
    published = site.publish(1600)
    dag = site.dag("quality_gate(**gate, retries=2, retry_delay=timedelta(0))")
    faults = {
        "file": lambda: edit(site.deliver(1600), "DROP TABLE gpkg_geometry_columns"),
        "column": lambda: edit(
            site.deliver(1600), "UPDATE parcels SET updated_at = '2099-01-01T00:00:00.000Z' WHERE fid = 17"
        ),
        "drift": lambda: site.deliver(64, total=1600),
    }
    for level, deliver in faults.items():
        deliver()
        run = site.airflow.run(dag)
        assert run.state == "failed"
        assert (run.states[BLOCKED], run.tries[BLOCKED], run.events) == ("failed", 1, [])
        assert {run.states[f"quality_gate.{name}"] for name in LEVELS} == {"success"}
        assert run.xcom(f"quality_gate.{level}")["passed"] is False
        assert run.xcom(BLOCKED)["cause"].startswith(f"{level}.")
        assert f"Not published: {site.out} is as it was" in run.log(BLOCKED)
        assert main(["publish", str(site.path), str(site.out), "--contract", str(CONTRACT)]) == 1
        assert site.out.read_bytes() == published
        if level == "column":
            assert all(fact in run.log(BLOCKED) for fact in ("column.range", "fid 17", "1017", "2099"))


def test_a_blocked_run_is_never_the_next_baseline(site):
    dag, runs = site.dag(), []
    for count in (1600, 800, 810, 1560):
        site.deliver(count, total=1600)
        runs.append(site.airflow.run(dag))
    assert [run.state for run in runs] == ["success", "failed", "failed", "success"]
    assert [len(run.events) for run in runs] == [1, 0, 0, 1]
    assert outcomes(site.folder / "work/history", "parcels") == [
        "published",
        "blocked",
        "blocked",
        "published",
    ]
    assert site.out.read_bytes() == site.path.read_bytes()
    assert "First run" in runs[0].log(SCAN)
    assert "from XCom" in runs[3].log(SCAN)
    assert runs[3].xcom(PUBLISH, "manifest")["sha256"] == site.manifest()["sha256"]
    ((uri, facts),) = runs[3].events
    assert (uri, facts["sha256"]) == (site.out.as_uri(), site.manifest()["sha256"])

    kept = Path(runs[1].xcom(BLOCKED)["run_folder"])
    assert json.loads((kept / "manifest.json").read_text())["layers"]["parcels"]["count"] == 800
    assert runs[1].xcom(BLOCKED, "gpkg_report") == str(kept / "report.html")
    assert all((kept / name).exists() for name in ("report.html", "findings.gpkg", "junit.xml"))
    assert max(len(json.dumps(xcoms)) for run in runs for xcoms in run.xcoms.values()) < 66_000


def test_the_same_file_again_is_unchanged_and_the_next_task_still_runs(site):
    site.publish()
    run = site.airflow.run(
        site.dag("quality_gate(**gate, level_tasks=False) >> task(lambda: 1, task_id='next')()")
    )
    assert (run.state, run.states["next"]) == ("success", "success")
    assert (run.xcom(PUBLISH)["status"], run.events) == ("unchanged", [])


def test_an_out_of_date_xcom_is_not_the_baseline(site):
    from airflow_gpkg_quality import publish

    dag = site.dag()
    site.deliver(400)
    site.airflow.run(dag)
    publish(site.deliver(800), site.out, CONTRACT, override="A new district")
    site.deliver(790, total=800)
    run = site.airflow.run(dag)
    assert run.state == "success"
    assert "from XCom" not in run.log(SCAN)


def test_clearing_gives_the_same_outcome_and_never_puts_old_data_over_new(site):
    site.publish()
    dag = site.dag()
    old = shutil.copy(site.deliver(390), site.folder / "old.gpkg")
    first = site.airflow.run(dag)
    again = site.airflow.clear(first)
    assert (again.state, again.xcom(PUBLISH)["status"], len(again.events)) == ("success", "published", 1)
    assert "the file that this run replaced" in again.log(SCAN)

    newer = site.deliver(395).read_bytes()
    assert site.airflow.run(dag).state == "success"
    shutil.copy(old, site.path)
    late = site.airflow.clear(first)
    assert late.state == "failed"
    assert "holds a later delivery" in late.log(PUBLISH)
    assert site.out.read_bytes() == newer
    assert sorted(outcomes(site.folder / "work/history", "parcels")) == ["blocked", "published", "published"]


def test_a_retry_after_the_file_was_replaced_still_emits_the_one_event(site, monkeypatch):
    from airflow_gpkg_quality.errors import StorageError
    from airflow_gpkg_quality.history import History

    append = History.append

    def fail_once(*arguments, **options):
        monkeypatch.setattr(History, "append", append)
        raise StorageError("the disk is full")

    monkeypatch.setattr(History, "append", fail_once)
    site.deliver(400)
    run = site.airflow.run(
        site.dag("quality_gate(**gate, level_tasks=False, retries=1, retry_delay=timedelta(0))")
    )
    assert "the disk is full" in run.log(PUBLISH)
    assert (run.state, run.xcom(PUBLISH)["status"], len(run.events)) == ("success", "published", 1)


def test_the_publisher_checks_the_verdict_whatever_its_trigger_rule(site):
    published = site.publish()
    site.deliver(20)
    dag = site.dag("""
        group = quality_gate(**gate, level_tasks=False)
        group.get_child_by_label("publish").trigger_rule = "all_done"
        group >> task(lambda: 1, task_id="next")()
    """)
    run = site.airflow.run(dag)
    assert (run.state, run.states[PUBLISH], run.states["next"]) == ("failed", "failed", "upstream_failed")

    site.path.unlink()
    run = site.airflow.clear(run)
    assert "does not exist" in run.log(SCAN)
    assert "There is no verdict" in run.log(PUBLISH)
    assert site.out.read_bytes() == published


def test_a_delivery_that_is_replaced_after_the_scan_is_not_published(site):
    published = site.publish()
    other = shutil.copy(site.deliver(20), site.folder / "other.gpkg")
    site.deliver(390)
    body = """
        import shutil
        group = quality_gate(**gate, level_tasks=False, retries=2, retry_delay=timedelta(0))
        group.get_child_by_label("scan").on_success_callback = [lambda _: shutil.copy(other, path)]
    """
    run = site.airflow.run(site.dag(body, other=other))
    assert (run.state, run.tries[PUBLISH], run.events) == ("failed", 1, [])
    assert "Nothing was published" in run.log(PUBLISH)
    assert site.out.read_bytes() == published


@pytest.mark.parametrize("rule", ["", "trigger_rule='all_done'"])
def test_a_failed_check_upstream_keeps_the_gate_shut(site, rule):
    site.deliver(400)
    body = f"""
        before = GpkgLayerCheckOperator(task_id="before", path=path, contract=other)
        before >> quality_gate(**gate, level_tasks=False, {rule})
    """
    run = site.airflow.run(
        site.dag(body, "{'default_args': {'trigger_rule': 'all_done'}}", other=contract(crs=4326))
    )
    assert (run.state, run.states["before"]) == ("failed", "failed")
    assert not site.out.exists()


def test_an_override_needs_this_gate_a_reason_and_the_right_rules_and_hash(site):
    published = site.publish()
    site.deliver(800)
    dag = site.dag("GpkgPublishOperator(task_id='gate', **gate)")
    good = {"gate": "parcels", "reason": "A new district"}
    refused = {
        "names another gate": good | {"gate": "roads"},
        "needs a reason": good | {"reason": " "},
        "does not name drift.feature_count": good | {"rules": ["drift.size"]},
        "is for the file with hash": good | {"sha256": "0" * 12},
        "has no key 'rule'": good | {"rule": "drift.size"},
    }
    for why, override in refused.items():
        run = site.airflow.run(dag, {"gpkg_override": override})
        assert run.state == "failed"
        assert why in run.log("gate")
        assert site.out.read_bytes() == published

    narrowed = good | {"rules": ["drift.*"], "sha256": run.xcom("gate")["sha256"][:12]}
    assert site.airflow.run(dag, {"gpkg_override": narrowed}).state == "success"
    recorded = site.manifest()["publication"]["override"]
    assert (recorded["reason"], recorded["by"]) == ("A new district", "dag_test")
    assert "drift.feature_count" in recorded["rules"]


def test_an_override_opens_one_gate_for_one_file(site):
    published = site.publish()
    other = site.folder / "copy" / "parcels.gpkg"
    shutil.copytree(site.out.parent, other.parent)
    accepted = site.deliver(800).read_bytes()
    body = """
        quality_gate(**gate, level_tasks=False)
        quality_gate(**gate | {"destination": other}, group_id="second", level_tasks=False)
    """
    overrides = [{"gate": name, "reason": "A new district"} for name in ("quality_gate", "parcels")]
    run = site.airflow.run(site.dag(body, other=other), {"gpkg_override": overrides})
    assert (run.states[PUBLISH], run.states["second.blocked"]) == ("success", "failed")
    assert other.read_bytes() == published

    site.deliver(20)
    run = site.airflow.clear(run, SCAN, "quality_gate.branch", BLOCKED, PUBLISH)
    assert "already used it on another file" in run.log(BLOCKED)
    assert site.out.read_bytes() == accepted


def test_a_sample_publishes_only_when_asked_to(site):
    site.deliver(400)
    run = site.airflow.run(
        site.dag("GpkgPublishOperator(task_id='gate', sample='{{ 25 * 2 }}', **gate)"),
    )
    assert (run.state, run.xcom("gate")["status"], run.events) == ("success", "withheld", [])
    assert run.xcom("gate")["contract"] == "parcels_v3_sampled"
    assert not site.out.exists()


def test_an_incremental_run_that_publishes_checks_every_row(site):
    rules = {"extends": str(CONTRACT), "layers": {"parcels": {"change_column": "id"}}}
    body = "GpkgPublishOperator(task_id='gate', **gate | {'contract': rules}, incremental=True, keep=0)"
    dag = site.dag(body, rules=rules)
    edit(site.deliver(400), "UPDATE parcels SET uprn = '1' WHERE fid = 1")
    site.airflow.run(dag)
    site.deliver(400)
    assert site.airflow.run(dag).xcom("gate")["scope"] == site.manifest()["scope"] == "full"


def test_templates_xcoms_and_a_contract_beside_the_dag(site):
    site.deliver(400)
    shutil.copy(CONTRACT, site.airflow.folder / "beside.yaml")
    body = """
        found = task(lambda: path, task_id="find")()
        quality_gate(
            path=found, contract="beside.yaml", destination=Path(folder) / "{{ params.name }}.gpkg",
            history=folder + "/log", level_tasks=False,
        )
    """
    dag = site.dag(body, "{'params': {'name': 'x'}}", folder=site.out.parent)
    runs = [site.airflow.run(dag, {"name": name}) for name in ("north", "south é #1")]
    for run, name in zip(runs, ("north", "south é #1"), strict=True):
        assert [uri for uri, _ in run.events] == [(site.out.parent / f"{name}.gpkg").as_uri()]
        assert run.xcom(PUBLISH)["contract"] == "parcels_v3"
        assert outcomes(site.out.parent / "log", name) == ["published"]


def test_a_contract_that_is_bad_or_comes_out_as_nothing_fails_at_once(site):
    site.deliver(400)
    (site.airflow.folder / "bad.yaml").write_text("layers:\n  parcels:\n    src: 27700\n")
    body = """
        nothing = task(lambda: None, task_id="nothing")()
        for name, contract in (("a", "bad.yaml"), ("b", nothing)):
            quality_gate(**gate | {"contract": contract}, group_id=name, level_tasks=False, retries=2)
    """
    run = site.airflow.run(site.dag(body))
    assert (run.state, run.tries["a.scan"], run.tries["b.scan"]) == ("failed", 1, 1)
    assert "line 3" in run.log("a.scan")
    assert "contract should be one address" in run.log("b.scan")
    assert not site.out.exists()


def test_the_contract_and_the_destination_may_come_from_default_args(site):
    edit(site.deliver(400), "UPDATE parcels SET area_m2 = -1 WHERE fid = 7")
    options = "{'default_args': {'contract': contract, 'destination': out}}"
    run = site.airflow.run(site.dag("quality_gate(path=path, level_tasks=False)", options))
    assert (run.state, run.xcom(BLOCKED)["failed_rules"]) == ("failed", ["column.range parcels.area_m2"])


def test_a_mapping_extends_a_contract_beside_the_dag(site):
    site.deliver(400)
    shutil.copy(CONTRACT, site.airflow.folder / "beside.yaml")
    body = "GpkgVerdictOperator(task_id='gate', path=path, contract={'extends': 'beside.yaml', 'version': 9})"
    assert site.airflow.run(site.dag(body)).xcom("gate")["contract"].endswith("_v9")


def test_the_default_work_folder_is_its_owners_alone(site, monkeypatch):
    monkeypatch.delenv("GPKG_QUALITY_WORK_DIR")
    monkeypatch.setenv("XDG_STATE_HOME", str(site.folder))
    site.deliver(20)
    run = site.airflow.run(site.dag("GpkgPublishOperator(task_id='gate', path=path, destination=out)"))
    assert Path(run.xcom("gate")["work_dir"]).stat().st_mode & 0o777 == 0o700


def test_a_template_that_finds_nothing_is_no_destination(site, monkeypatch):
    monkeypatch.chdir(site.deliver(400).parent)
    body = """GpkgPublishOperator(task_id="gate", path=path, destination="{{ params.get('to') }}")"""
    run = site.airflow.run(site.dag(body))
    assert "destination should be one address" in run.log("gate")
    assert list(site.path.parent.iterdir()) == [site.path]


def test_the_next_run_does_not_undo_a_rollback(site):
    good = site.publish()
    site.deliver(390)
    dag = site.dag()
    assert site.airflow.run(dag).state == "success"
    assert main(["rollback", str(site.out)]) == 0
    run = site.airflow.run(dag)
    assert (run.state, run.events, site.out.read_bytes()) == ("failed", [], good)
    assert "This very file was rolled back" in run.log(PUBLISH)
    assert main(["publish", str(site.path), str(site.out), "--contract", str(CONTRACT)]) == 1

    override = {"gpkg_override": {"gate": "parcels", "reason": "It was sound after all"}}
    assert len(site.airflow.run(dag, override).events) == 1
    assert site.manifest()["publication"]["override"]["rules"] == ["rollback"]
    assert site.airflow.run(dag).xcom(PUBLISH)["status"] == "unchanged"


def test_each_mapped_gate_goes_its_own_way_even_if_airflow_ignores_the_branch(site, monkeypatch):
    dependency = "airflow.ti_deps.deps.not_previously_skipped_dep.NotPreviouslySkippedDep"
    monkeypatch.setattr(f"{dependency}._get_dep_statuses", lambda *_, **__: iter(()))
    site.publish()
    site.deliver(20)
    body = """
        @task
        def find(destination):
            from airflow.sdk.exceptions import AirflowSkipException
            if destination == "nowhere":
                raise AirflowSkipException
            return path

        @task_group
        def each(destination):
            quality_gate(path=find(destination), destination=destination, approval=True, level_tasks=False)

        each.expand(destination=task(lambda: [new, out, "nowhere"], task_id="places")())
    """
    run, questions = site.airflow.answer(site.dag(body, new=site.folder / "new.gpkg"), "Reject")
    ways = [
        [run.states[f"each.quality_gate.{name}[{index}]"] for name in ("blocked", "approval", "publish")]
        for index in range(3)
    ]
    assert ways == [
        ["skipped", "skipped", "success"],
        ["skipped", "failed", "upstream_failed"],
        ["skipped", "skipped", "skipped"],
    ]
    assert len(questions) == 1


def test_dated_releases_are_one_dataset_and_a_mapped_run_keeps_each_verdict(site):
    from airflow_gpkg_quality import publish
    from airflow_gpkg_quality.reports.nightly import write_nightly_page

    first, *days = (site.folder / f"out/parcels_2027-01-0{day}.gpkg" for day in (1, 2, 3))
    history = site.folder / "history"
    publish(site.deliver(400), first, CONTRACT, history=history)
    site.deliver(200)
    body = """
        @task_group
        def each(destination, baseline):
            GpkgPublishOperator(
                task_id="gate", path=path, destination=destination, baseline=baseline, history=history
            )

        each.expand_kwargs([{"destination": a, "baseline": first}, {"destination": b, "baseline": False}])
    """
    places = {"first": first, "a": days[0], "b": days[1], "history": history}
    override = {"gpkg_override": {"gate": "parcels", "reason": "It names both, so it opens neither"}}
    site.airflow.run(site.dag(body, **{name: str(place) for name, place in places.items()}), override)
    assert [day.exists() for day in days] == [False, True]
    assert sorted(outcomes(history, "parcels")) == ["blocked", "published", "published"]
    assert not write_nightly_page(history, site.folder / "page.html").passed


def test_a_gate_compares_a_new_destination_with_the_datasets_last_release(site):
    site.publish()
    site.deliver(200)
    body = "quality_gate(**gate | {'destination': to}, dataset='parcels', level_tasks=False)"
    run = site.airflow.run(site.dag(body, to=str(site.out.with_stem("second_edition"))))
    assert run.state == "failed"
    assert f"compared it with the earlier release {site.out}" in run.log("quality_gate.blocked")


def test_mapped_gates_cannot_share_a_dataset_name(site):
    body = """
        @task_group
        def each(destination):
            quality_gate(path=path, destination=destination, dataset="parcels")
        each.expand(destination=["/a.gpkg", "/b.gpkg"])
    """
    with pytest.raises(ImportError, match="share one dataset"):
        site.dag(body)


def test_a_run_that_is_cleared_a_month_later_still_finds_its_file_fresh(site, monkeypatch):
    from airflow_gpkg_quality import api

    site.deliver(400)
    dag = site.dag("GpkgVerdictOperator(task_id='verdict', path=path, contract=contract)")
    run = site.airflow.run(dag)
    later = api.utc_now() + timedelta(days=30)
    monkeypatch.setattr(api, "utc_now", lambda: later)
    assert site.airflow.clear(run).state == "success"
    assert "column.fresh" in site.airflow.run(dag).xcom("verdict")["cause"]


def test_commits_in_a_wal_reach_the_publisher_through_the_run_folder(site):
    writing = shutil.move(site.deliver(400), site.folder / "writing.gpkg")
    with closing(sqlite3.connect(writing, isolation_level=None)) as connection:
        connection.execute("PRAGMA journal_mode = WAL")
        connection.execute("UPDATE gpkg_contents SET description = 'late'")
        for suffix in ("", "-wal"):
            shutil.copy(f"{writing}{suffix}", f"{site.path}{suffix}")
    run = site.airflow.run(site.dag())
    with closing(sqlite3.connect(site.out)) as published:
        assert published.execute("SELECT description FROM gpkg_contents").fetchall() == [("late",)]
    assert not (Path(run.xcom(PUBLISH)["run_folder"]) / "snapshot.gpkg").exists()
    assert len(list(site.out.parent.glob("*/fingerprints/*"))) == 1
    assert site.airflow.clear(run, PUBLISH).xcom(PUBLISH)["status"] == "published"


def test_the_branch_runs_beside_the_levels_and_the_publisher_waits_for_both(airflow):
    dag = airflow.dag('quality_gate(path="in.gpkg", destination="out.gpkg")')
    assert dag.get_task("quality_gate.branch").upstream_task_ids == {SCAN}
    assert dag.get_task(PUBLISH).upstream_task_ids == set(dag.task_ids) - {SCAN, PUBLISH}
