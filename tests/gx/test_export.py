import json

import pytest

from airflow_gpkg_quality import check
from airflow_gpkg_quality.cli.main import main

CONTRACT = r"""
name: register
version: 3
other_layers: false
layers:
  parcels:
    crs: EPSG:27700
    geometry_type: {value: Polygon, severity: warning}
    feature_count: [1, 100]
    id_column: id
    topology: {overlaps: true, self_intersections: {max_count: 1}}
    columns:
      id: {type: integer, required: true, unique: true, range: {value: [0, 1], where: fid = 10}}
      big: {required: true, unique: true, range: [0, 5], pattern: '^\d+$', allowed: [1, 2, 7]}
      uprn:
        unique: {severity: warning}
        pattern: {value: '^\d+$', mostly: 0.8, reason: Legacy}
        allowed: ['1', 2, 09]
      area: {range: [0, 10], required: {max_count: 3}}
      seen: {range: [2000-01-01, 2020-12-31], fresh: 1 day}
      day: {range: [null, 2020-12-31]}
      open: {type: boolean, allowed: [yes]}
      fid: {range: [null, now]}
    geometry: {extent: [400000, 100000, 600000, 300000], precision: 3, dimensions: XY}
    sql: {blank: SELECT fid FROM parcels WHERE uprn = ''}
    expectations:
      - {type: expect_column_value_lengths_to_equal, kwargs: {column: uprn, value: 1}, severity: record}
"""


@pytest.fixture
def file(tmp_path):
    (tmp_path / "register.yaml").write_text(CONTRACT)
    return tmp_path / "register.yaml"


def test_gx_and_the_engine_agree_on_damaged_data(gpkg, damaged, file, tmp_path):
    import great_expectations as gx

    from airflow_gpkg_quality.gx.workflow import run_checkpoint

    context = gx.get_context(mode="file", project_root_dir=tmp_path)
    assert main(["suites", str(file), "--out", str(tmp_path / "gx/expectations")]) == 0
    checkpoint = gpkg.add_checkpoint(context, context.suites.get("parcels_v3"), result_format="COMPLETE")
    (theirs,) = run_checkpoint(context, checkpoint, gpkg.read_layer(damaged), "run").run_results.values()
    ours, failures = check(damaged, file), 0
    assert len(theirs.results) == 35
    for result in theirs.results:
        asked, found = result.expectation_config, result.result
        column = asked.kwargs.get("column")
        record = ours.record(asked.meta["rule"], "parcels", None if column == "geometry" else column)
        assert result.success == (record.status == "passed"), record.key
        assert asked.severity.value == {"error": "critical", "record": "info"}.get(record.severity, "warning")
        if "unexpected_count" in found:
            assert (found["unexpected_count"], found["unexpected_index_list"]) == (
                record.count,
                list(record.fids),
            )
            failures += bool(record.count)
        elif record.level == "topology":
            fids = {fid for one in record.examples for fid in (one.fid, *one.other_fids)}
            assert (found["observed_value"], set(found["unexpected_index_list"])) == (record.count, fids)
            failures += bool(record.count)
    assert failures == 23


def test_the_export_is_stable_and_says_what_it_left_out(file, tmp_path, capsys):
    assert main(["suites", str(file), "--out", str(tmp_path)]) == 0
    first, said = (tmp_path / "parcels_v3.json").read_text(), capsys.readouterr().out
    left_out = [line.partition(":")[0] for line in json.loads(first)["meta"]["left_out"]]
    assert left_out == [
        "sql.blank parcels",
        "column.range parcels.id",
        "column.type parcels.id",
        "column.required parcels.area",
        "column.fresh parcels.seen",
        "column.type parcels.open",
        "column.range parcels.fid",
    ]
    assert all(key in said for key in [*left_out, "other_layers"])
    file.write_text(CONTRACT.replace("precision: 3", "precision: 2"))
    assert main(["suites", str(file), "--out", str(tmp_path)]) == 0
    assert (tmp_path / "parcels_v3.json").read_text() == first.replace('"decimals": 3', '"decimals": 2')


def test_it_overwrites_no_other_suite_and_writes_only_into_its_folder(file, tmp_path):
    (tmp_path / "parcels_v3.json").write_text("{}")
    assert main(["suites", str(file), "--out", str(tmp_path)]) == 2
    assert (tmp_path / "parcels_v3.json").read_text() == "{}"
    file.write_text("layers: {../up: {feature_count: 1}, bare: {}}")
    assert main(["suites", str(file), "--out", str(tmp_path / "out")]) == 0
    assert [one.name[:6] for one in (tmp_path / "out").iterdir()] == ["up_v1-"]
