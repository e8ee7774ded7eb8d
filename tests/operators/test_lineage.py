"""The events of real DAG runs, through OpenLineage's provider and its file transport.

They are held against the client's classes, which OpenLineage generates from its schemas.
"""

import json
import os
import subprocess
import sys
import typing
from importlib.resources import files
from pathlib import Path

import attr
import jsonschema
import pytest

from fixtures.local_airflow import ROOT
from tests.brackets.test_blame import cells
from tests.builder import build

pytest.importorskip("openlineage.client")
pytestmark = pytest.mark.airflow

OURS = "gpkgQuality_geopackage"
# Airflow reads its settings once, so lineage is switched on in a process of its own.
RUN = '''
import sys
from pathlib import Path
from tests.airflow_harness import Airflow

folder = Path(sys.argv[1])
(folder / "airflow").mkdir()
airflow = Airflow(folder / "airflow")
layer = {"class": "partition", "columns": {"id": {"required": True}}}
body = """
good, bad = f"{folder}/good.gpkg", f"{folder}/bad.gpkg"
GpkgPublishOperator(task_id="publish", path=good, contract=terms, destination=f"{folder}/out/good.gpkg")
quality_gate(path=bad, contract=terms, destination=f"{folder}/out/bad.gpkg", level_tasks=False)
GpkgColumnCheckOperator(task_id="columns", path=bad, contract=terms)
GpkgFileCheckOperator(task_id="missing", path=f"{folder}/missing.gpkg")
GpkgFileCheckOperator(task_id="rubbish", path=f"{folder}/rubbish.gpkg")
clip = GpkgClipOperator(task_id="clip", source=good, target=f"{folder}/clipped.gpkg", boundary=bad)
topology_bracket(clip, contract=terms)
"""
airflow.run(airflow.dag(body, folder=folder, terms={"name": "parcels", "layers": {"parcels": layer}}))
'''


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("lineage")


@pytest.fixture(scope="module")
def events(folder):
    """By task and type."""
    build(folder / "good.gpkg", cells(), columns={"id INTEGER": range(39)})
    build(folder / "bad.gpkg", cells(1, 3), columns={"id INTEGER": [None, *range(36)]})
    (folder / "rubbish.gpkg").write_text("rubbish" * 100)
    transport = {"type": "file", "log_file_path": str(folder / "events.jsonl"), "append": True}
    (folder / "openlineage.yml").write_text(json.dumps({"transport": transport}))
    env = {name: value for name, value in os.environ.items() if not name.startswith("OPENLINEAGE")}
    env |= {
        "OPENLINEAGE_CONFIG": str(folder / "openlineage.yml"),
        "GPKG_QUALITY_WORK_DIR": str(folder / "work"),
    }
    subprocess.run([sys.executable, "-c", RUN, folder], cwd=ROOT, env=env, check=True)
    sent = map(json.loads, (folder / "events.jsonl").read_text().splitlines())
    return {(event["job"]["name"].partition(".")[2], event["eventType"]): event for event in sent}


def facets_of(event):
    for dataset in event["inputs"] + event["outputs"]:
        for kind in ("facets", "inputFacets", "outputFacets"):
            yield from dataset.get(kind, {}).items()


def conforms(value, kind):
    origin, arguments = typing.get_origin(kind), typing.get_args(kind)
    if origin in (list, dict):
        items = value.values() if isinstance(value, dict) else value
        return isinstance(value, origin) and all(conforms(item, arguments[-1]) for item in items)
    if origin:
        return any(conforms(value, option) for option in arguments)
    if attr.has(kind):
        hints = typing.get_type_hints(kind)
        required = {field.name for field in attr.fields(kind) if field.default is attr.NOTHING}
        return required <= value.keys() and all(conforms(item, hints[key]) for key, item in value.items())
    return kind is typing.Any or type(value) is kind or (kind is float and type(value) is int)


def test_each_facet_has_its_declared_form(events):
    from openlineage.client import facet_v2 as standard

    kinds = {
        "schema": standard.schema_dataset.SchemaDatasetFacet,
        "version": standard.dataset_version_dataset.DatasetVersionDatasetFacet,
        "dataQualityAssertions": standard.data_quality_assertions_dataset.DataQualityAssertionsDatasetFacet,
        "dataQualityMetrics": standard.data_quality_metrics_input_dataset.DataQualityMetricsInputDatasetFacet,
        "outputStatistics": standard.output_statistics_output_dataset.OutputStatisticsOutputDatasetFacet,
    }
    schema = json.loads(
        (
            files("airflow_gpkg_quality.operators.lineage") / "GpkgQualityGeopackageDatasetFacet.json"
        ).read_text()
    )
    sent = [pair for event in events.values() for pair in facets_of(event)]
    assert {key for key, _ in sent} == {OURS, *kinds}
    for key, facet in sent:
        if key == OURS:
            jsonschema.validate(facet, schema)
            assert facet["_schemaURL"] == schema["$id"]
        else:
            assert conforms(facet, kinds[key]), facet
            assert not conforms(facet | {"_producer": 1}, kinds[key])


def test_a_publication_gives_its_files_schema_and_extent(events, folder):
    event = events["publish", "COMPLETE"]
    (read,), (written,) = event["inputs"], event["outputs"]
    assert (read["namespace"], read["name"]) == ("file", f"{folder}/good.gpkg")
    assert written["name"] == f"{folder}/out/good.gpkg"
    assert written["outputFacets"]["outputStatistics"]["rowCount"] == 39
    (table,) = written["facets"]["schema"]["fields"]
    assert (table["name"], table["fields"][-1]["name"], table["fields"][-1]["type"]) == (
        "parcels",
        "id",
        "INTEGER",
    )
    (layer,) = written["facets"][OURS]["layers"]
    assert (layer["crs"], layer["extent"]) == ("EPSG:27700", [450_000, 200_000, 450_130, 200_030])
    assert all(one["success"] for one in read["inputFacets"]["dataQualityAssertions"]["assertions"])


def test_a_blocked_delivery_gives_its_failures_and_no_output(events):
    event = events["quality_gate.blocked", "FAIL"]
    facets = dict(facets_of(event))
    failed = {
        one["assertion"]: one for one in facets["dataQualityAssertions"]["assertions"] if not one["success"]
    }
    assert event["outputs"] == []
    assert {rule: one["actual"] for rule, one in failed.items()} == {
        "column.required": "1",
        "topology.gaps": "2",
    }
    assert (
        facets["dataQualityMetrics"]["columnMetrics"][failed["column.required"]["column"]]["nullCount"] == 1
    )
    gaps = {"rule": "topology.gaps", "status": "failed", "count": 2, "waived": 0, "toleranceM": 0.01}
    assert gaps in facets[OURS]["layers"][0]["topology"]
    assert "geos" in facets[OURS]["checkers"]


def test_a_lone_check_gives_its_own_level(events):
    assertions = dict(facets_of(events["columns", "FAIL"]))["dataQualityAssertions"]["assertions"]
    assert {one["assertion"].partition(".")[0] for one in assertions} == {"column"}


@pytest.mark.parametrize("task", ["missing", "rubbish"])
def test_a_file_that_cannot_be_read_is_still_named(events, folder, task):
    for kind in ("START", "FAIL"):
        assert [one["name"] for one in events[task, kind]["inputs"]] == [f"{folder}/{task}.gpkg"]


def test_a_step_links_its_files_and_its_bracket_gives_both_counts(events):
    event = events["clip", "COMPLETE"]
    names = [Path(one["name"]).name for one in event["inputs"] + event["outputs"]]
    assert names == ["good.gpkg", "bad.gpkg", "clipped.gpkg"]
    (layer,) = dict(facets_of(events["clip_after", "FAIL"]))[OURS]["layers"]
    (gaps,) = (one for one in layer["topology"] if one["rule"] == "topology.gaps")
    assert (gaps["step"], gaps["before"], gaps["count"], gaps["new"]) == ("clip", 0, 2, 2)


@pytest.mark.parametrize("as_given", [str, lambda path: [path]], ids=["alone", "from a sensor"])
def test_an_object_is_named_without_its_connection(airflow, as_given):
    from airflow_gpkg_quality.operators import GpkgFileCheckOperator

    operator = GpkgFileCheckOperator(task_id="check", path=as_given("s3://store@maps/in/parcels.gpkg"))
    (dataset,) = operator.get_openlineage_facets_on_start().inputs
    assert (dataset.namespace, dataset.name) == ("s3://maps", "in/parcels.gpkg")
