from pathlib import Path
from urllib.parse import unquote, urlparse

from fixtures.parcels import write_parcels
from tests.builder import build, edit


def test_the_example_passes_a_good_delivery_and_names_the_ids_of_a_bad_one(airflow, tmp_path, monkeypatch):
    monkeypatch.setenv("GPKG_QUALITY_DATA", str(tmp_path))
    path = write_parcels(tmp_path / "inbox" / "parcels.gpkg", 25)
    dag = airflow.example("checkpoint.py")
    good = airflow.run(dag)
    assert good.state == "success" and good.xcom("validate")["failures"] == []

    edit(path, "UPDATE parcels SET area_m2 = 0 WHERE id = 1007")
    bad = airflow.run(dag)
    summary = bad.xcom("validate", "gx_result")
    assert bad.state == "failed" and [one["ids"] for one in summary["failures"]] == [[1007]]
    assert "ids 1007" in bad.log("validate") and "Calculating Metrics" not in bad.log()
    assert "geometries must be valid" in Path(unquote(urlparse(summary["data_docs"][0]).path)).read_text()
    assert len(list((tmp_path / "gx/uncommitted/validations").rglob("*.json"))) == 2


def test_a_stored_checkpoint_runs_its_actions_and_a_misspelt_one_never_passes(airflow, tmp_path, path):
    import great_expectations as gx
    import great_expectations.expectations as gxe

    from airflow_gpkg_quality.gx import add_checkpoint

    build(path, 2, columns={"id INTEGER": [7, 7]})
    expectations = [
        gxe.ExpectColumnValuesToBeUnique(column="id", severity="warning"),
        gxe.ExpectColumnToExist(column="id"),
    ]
    context = gx.get_context(mode="file", project_root_dir=tmp_path)
    actions = [gx.checkpoint.UpdateDataDocsAction(name="docs")]
    add_checkpoint(context, gx.ExpectationSuite("core", expectations), actions=actions)
    dag = airflow.dag(
        """
        for name in ("core", "cor"):
            GpkgCheckpointOperator(
                task_id=name, path=path, data_context=project, checkpoint=name, build_data_docs=False
            )
        """,
        path=path,
        project=tmp_path,
    )
    run = airflow.run(dag)
    assert run.states == {"core": "success", "cor": "failed"} and "did you mean 'core'" in run.log()
    assert [(one["severity"], one["fids"]) for one in run.xcom("core")["failures"]] == [("warning", [1, 2])]
    assert list((tmp_path / "gx/uncommitted/data_docs/local_site/validations").rglob("*.html"))

    stored = tmp_path / "gx/expectations/core.json"
    stored.write_text(stored.read_text().replace("be_unique", "be_uniqe"))
    run = airflow.run(dag)
    assert run.states["core"] == "failed" and "did you mean 'expect_column_values_to_be_unique'" in run.log()


def test_an_expectation_in_the_contract_shuts_the_gate(airflow, tmp_path, path):
    build(path, 2, columns={"id INTEGER": [7, 7]})
    file, out = tmp_path / "parcels.yaml", tmp_path / "out.gpkg"
    file.write_text(
        "layers: {parcels: {expectations: [{type: expect_column_values_to_be_unique, kwargs: {column: id}}]}}"
    )
    body = "quality_gate(path=path, contract=file, destination=out)"
    run = airflow.run(airflow.dag(body, path=path, file=file, out=out))
    assert run.state == "failed" and not out.exists()
    assert "gx.expect_column_values_to_be_unique" in run.log("quality_gate.column")
