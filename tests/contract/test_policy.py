import pytest
import yaml

from airflow_gpkg_quality import check
from airflow_gpkg_quality.brackets.measurement import for_file, topology_contract
from airflow_gpkg_quality.cli.main import main
from airflow_gpkg_quality.contract.loading import load_contract
from airflow_gpkg_quality.errors import ContractError
from airflow_gpkg_quality.storage import locate
from tests.builder import build, edit

LINE = "LINESTRING (450000 200000, 450010 200000)"


@pytest.fixture
def run(path):
    build(path, columns={"id INTEGER": [1, 2, None]})
    build(path, [LINE], layer="road_links", geometry_type="LINESTRING", columns={"id INTEGER": [None]})
    build(path, 2, layer="owners", geometry_type=None, columns={"Full Name TEXT": ["a", "b"]})
    build(path, 0, layer="layer_styles", geometry_type=None)
    return lambda text: check(path, yaml.safe_load(text))


def blocking(report):
    return {(record.rule, record.layer) for record in report.blocking}


def test_geometry_keys_pass_over_tables_and_all_keys_over_housekeeping(run):
    report = run("every_layer: {crs: EPSG:28992, feature_count: [3, null], geometry: {precision: 3}}")
    assert blocking(report) == {
        *(("layer.crs", "parcels"), ("layer.crs", "road_links")),
        *(("layer.feature_count", "road_links"), ("layer.feature_count", "owners")),
    }


@pytest.mark.parametrize(
    ("choice", "layers"),
    [
        ("kind: features", {"parcels", "road_links"}),
        ("kind: [Attributes, lines]", {"owners", "road_links"}),
        ("kind: tiles", set()),
        ("name_pattern: ^ROAD_", {"road_links"}),
        ("kind: polygons, name_pattern: s$", {"parcels"}),
    ],
)
def test_layers_are_chosen_by_kind_and_name(run, choice, layers):
    assert {one.layer for one in run(f"every_layer: {{feature_count: 9, {choice}}}").blocking} == layers


def test_a_layer_overrides_key_by_key(run):
    report = run("""
      every_layer:
        kind: features
        crs: EPSG:28992
        feature_count: 9
        columns: {id: {required: {mostly: 0.99, reason: House rule}}}
      layers:
        PARCELS: {crs: {severity: warning}, feature_count: false, columns: {ID: {required: {max_count: 1}}}}
        road_links: {crs: EPSG:27700, columns: {id: null}}
        owners: {feature_count: {severity: warning}}
    """)
    assert blocking(report) == {("layer.feature_count", "road_links"), ("column.required", "road_links")}
    assert report.record("layer.crs", "parcels").status == "failed"
    assert report.record("column.required", "parcels", "id").reason == "House rule"


def test_a_policy_neither_names_nor_requires_layers(run):
    report = run("{every_layer: {required: false}, other_layers: false, layers: {parcels: {}, gone: {}}}")
    assert [one.id for one in report.findings["file.layers"]] == ["owners", "road_links"]


def test_entries_add_up_through_extends_and_silence_a_default_once(run, path, tmp_path):
    edit(path, "UPDATE gpkg_ogr_contents SET feature_count = 7 WHERE feature_count")
    (tmp_path / "house.yaml").write_text(
        "every_layer: {feature_count: [3, null], cached_count: false}\n"
        "sql: {never: SELECT 1}\nlayer_names: ^x"
    )
    (tmp_path / "own.yaml").write_text(
        "extends: house.yaml\nevery_layer: {kind: lines, feature_count: {severity: warning}}\n"
        "sql: {never: false}\nlayer_names: false"
    )
    assert blocking(check(path, tmp_path / "own.yaml")) == {("layer.feature_count", "owners")}


def test_one_query_runs_on_each_layer(run):
    report = run("""
      every_layer:
        sql:
          long:
            value: SELECT {fid}, {layer_name} AS name FROM {layer} WHERE ST_Length({geometry}) > 20
            message: '{name} has a long feature'
    """)
    (record,) = report.blocking
    assert (record.fids, record.examples[0].message) == ((1, 2, 3), "parcels has a long feature")
    assert report.record("sql.long", "owners").status == "skipped"


def test_options_for_foreign_keys_do_not_ask_for_any(run):
    assert not run("every_layer: {foreign_keys: {severity: warning}}").blocking


def test_a_bracket_measures_the_layers_that_inherit_a_class(run, path):
    contract = load_contract({"every_layer": {"kind": "polygons", "class": "partition"}})
    assert [*topology_contract(for_file(contract, locate(path))).layers] == ["parcels"]


def test_the_hash_sees_who_inherits_what_and_not_the_layout():
    def sha256(text):
        return load_contract(yaml.safe_load(text)).sha256

    policy = "every_layer: {kind: lines, feature_count: 1}\n"
    assert sha256(policy) == sha256("every_layer: [{feature_count: [1, 1], kind: Lines}]")
    assert sha256(policy) != sha256(policy.replace("lines", "points"))
    assert sha256(policy + "layers: {a: {}}") != sha256(policy + "layers: {a: {feature_count: 1}}")


def test_names_and_views(run, path):
    edit(path, "CREATE VIEW unlisted AS SELECT 1")
    report = run("""
      layer_names: {pattern: '^[a-z]+$', length: [1, 7], reason: House style}
      column_names: '^[a-z]{2,3}$'
      views: false
    """)
    assert blocking(report) == {
        *(("layer.name", "road_links"), ("layer.name_length", "road_links"), ("file.views", None)),
        *(("column.name", layer) for layer in ("parcels", "road_links", "owners")),
    }
    assert report.record("layer.name_length", "road_links").reason == "House style"
    assert "'geom' does not match" in report.record("column.name", "parcels").message
    assert not run("column_names: {value: '^[a-z]+$', kind: features}").blocking


@pytest.mark.parametrize(
    ("text", "error"),
    [
        ("every_layer:\n  csr: 4326\nlayers: {a: {}, b: {}}", "line 2: every_layer: unknown key 'csr'"),
        ("every_layer:\n- {}\n- kind: polygon", "line 3: .*did you mean 'polygons'"),
        ("every_layer:\n  name_pattern: '*_old'", "line 2: .*not a regular expression"),
        ("every_layer: {}\nlayers:\n  a:\n    crs: {severity: warning}", "line 4: .*value is missing"),
        ("every_layer:\n  waivers: [{rule: a, id: 1, reason: b}]", "line 2: .*under that layer"),
        ("every_layer:\n  class: partitoin", "line 2: .*did you mean 'partition'"),
        ("```yaml\nname: a\n```", "line 1: .*Markdown code fence"),
        ("every_layer: strict", "line 1: .*expected keys"),
        ("sql:\n  a: SELECT 1 FROM {layer}", "line 2: .*under every_layer"),
        ("sql:\n  a: SELECT ST_Lenght(geom) FROM b", "line 2: .*did you mean 'ST_Length'"),
        ("sql:\n  a: SELECT 1 FROM b WHERE c REGEXP '('", "line 2: .*not a regular expression"),
        ("sql:\n  a: {value: SELECT 1, message: 'a {b'}", "line 2: .*brace"),
        ("steward: [a, b]", "line 1: steward: expected one value here, not a list$"),
        ("layers:\n  a:\n    sql:\n      b:", "line 4: .*has no value; give it one, or take it out$"),
        ("layers:\n  a:\n    crs:\u00a04326", "line 3: there is a no-break space .* after the key 'crs'"),
        ("layers:\n  a\u00a0:\n    crs: 4326", "line 2: there is a no-break space .* after the key 'a'"),
        ("layers:\u00a0\n  a: {}", "line 1: there is a no-break space .* after the key 'layers'"),
        ("layers:\n  a: {crs: 4326, required:\u00a0no}", "line 2: .*no-break space .* 'required'"),
        ("layers:\n\u00a0\u00a0a: {}", "line 2: there is a no-break space .* in the indentation"),
        ("layers:\n  a:\n    required: no\u00a0", "line 3: .*no-break space"),
    ],
)
def test_a_mistake_is_told_once_with_its_line(tmp_path, text, error):
    (tmp_path / "c.yaml").write_text(text)
    with pytest.raises(ContractError, match=error) as raised:
        load_contract(tmp_path / "c.yaml")
    assert "\n" not in str(raised.value)


def test_a_no_break_space_may_stand_in_text(tmp_path):
    (tmp_path / "c.yaml").write_text("description: |\n  Note\u00a0: a\nsteward: M.\u00a0A # b\u00a0: c")
    assert load_contract(tmp_path / "c.yaml").steward == "M.\u00a0A"


def test_the_geometry_column_is_never_called_missing(run):
    report = run("layers: {parcels: {columns: {geom: {required: true}}, references: {GEOM: owners}}}")
    assert "is the geometry column" in report.record("column.present", "parcels", "geom").message
    assert not [one.message for one in report.results if "' is missing" in one.message]


def test_validate_reads_what_a_contract_names_and_reports_each_contract(tmp_path, capsys):
    good, bad = tmp_path / "good.yaml", tmp_path / "bad.yaml"
    good.write_text("every_layer: {crs: '${crs}'}")
    bad.write_text("variables: {crs: 1}\nevery_layer: {spreadsheet: {rules: gone.csv, dataset: a}}")
    assert main(["validate", str(good), "--var", "crs=EPSG:4326"]) == 0
    assert main(["validate", str(bad), str(good), "--var", "crs=EPSG:4326"]) == 2
    printed = capsys.readouterr()
    assert printed.out.count("is valid") == 2 and "gone.csv" in printed.err
