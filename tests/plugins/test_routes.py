"""The pages that the plugin serves for a real run."""

from pathlib import Path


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
