"""The pages that the plugin serves for a real run."""

from pathlib import Path

from airflow_gpkg_quality import publish
from tests.builder import contract


def test_a_runs_reports_are_listed_and_an_edited_one_is_not_served(site):
    site.deliver(400)
    dag = site.dag("GpkgPublishOperator(task_id='a', **gate); GpkgLayerCheckOperator(task_id='b', path=path)")
    run = site.airflow.run(dag)
    from airflow_gpkg_quality.plugins.routes import send_findings, show_reports

    both = show_reports(dag.dag_id, run.run_id).body.decode()
    assert "task_id=a" in both and "task_id=b" in both and "published" in both
    assert show_reports(dag.dag_id, run.run_id, "a").status_code == 200
    findings = Path(run.xcom("a", "gpkg_report")).with_name("findings.gpkg")
    assert send_findings(dag.dag_id, run.run_id, "a").status_code == 200
    findings.symlink_to(findings.rename(findings.with_name("other.gpkg")))
    assert send_findings(dag.dag_id, run.run_id, "a").status_code == 404
    Path(run.xcom("a", "gpkg_report")).write_text("edited")
    assert show_reports(dag.dag_id, run.run_id, "a").status_code == 404


def test_a_task_opens_its_own_gates_report_and_no_other(site):
    site.deliver(400)
    body = """
        scan = GpkgScanOperator(task_id="scan", path=path, contract=strict)
        scan >> GpkgVerdictOperator(task_id="verdict", scan=scan)
        copy = GpkgClipOperator(task_id="clip", source=path, target=out, box=(0, 0, 1e7, 1e7))
        topology_bracket(copy, layer="parcels", layer_class="partition")
    """
    run = site.airflow.run(site.dag(body, strict=contract(columns={"area_m2": {"range": [0, 1]}})))
    from airflow_gpkg_quality.plugins.routes import show_reports

    assert [task for task, state in run.states.items() if state != "success"] == ["verdict"]
    answers = {task: show_reports(run.dag.dag_id, run.run_id, task).status_code for task in run.states}
    assert {task for task, status in answers.items() if status == 200} == {"scan", "verdict"}
    assert {task for task in run.states if run.xcom(task, "_link_GpkgReportLink")} == {"scan", "verdict"}


def test_a_rollback_takes_a_datasets_name_and_has_a_page(site):
    folder, history = site.folder / "published", site.folder / "work/history"
    north, south = (folder / region / "land use.gpkg" for region in ("north", "south"))
    for count in (400, 399):
        site.deliver(count)
        _, name = (publish(site.path, file, history=history).dataset for file in (north, south))
    options = {"folder": str(folder), "dataset": "{{ dag_run.conf.name }}", "reason": "<Oops>"}
    dag = site.dag("GpkgRollbackOperator(task_id='back', **options)", options=options)
    refused = site.airflow.run(dag, {"name": "../south"})
    assert f"The datasets are: land use, {name}" in refused.log("back")
    run = site.airflow.run(dag, {"name": name})
    from airflow_gpkg_quality.plugins.routes import show_reports

    assert name == "south-land use"
    assert north.read_bytes() == site.path.read_bytes() != south.read_bytes()
    page = show_reports(dag.dag_id, run.run_id).body.decode()
    assert "<h1>Rolled back</h1>" in page and "&lt;Oops&gt;" in page
