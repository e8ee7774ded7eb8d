import pytest

from airflow_gpkg_quality import check
from airflow_gpkg_quality.contract.loading import load_contract
from airflow_gpkg_quality.errors import ContractError
from tests.builder import build

CLEAN = """name: parcels
version: 3
layers:
  parcels:
    crs: EPSG:27700
    geometry_type: MultiPolygon
    columns:
      id: {type: integer, required: true}
"""


@pytest.fixture
def load(tmp_path):
    def load(text, name="contract.yaml", **variables):
        (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        return load_contract(tmp_path / name, variables)

    return load


@pytest.mark.parametrize(
    "typed",
    [
        "\ufeff" + CLEAN,
        CLEAN.replace("\n", "\r\n"),
        CLEAN.encode("utf-16"),
        "---\n# A comment\n\n" + CLEAN,
        CLEAN.replace("EPSG:27700", "epsg:27700"),
        CLEAN.replace("EPSG:27700", "27700"),
        CLEAN.replace("EPSG:27700", "{value: 'EPSG: 27700'}"),
        CLEAN.replace("MultiPolygon", "MULTIPOLYGON"),
        CLEAN.replace("integer", "INT").replace("true", "Yes"),
        CLEAN.replace("version: 3", "version: '3'"),
    ],
)
def test_a_contract_as_people_type_it_means_the_same(load, typed):
    assert load(typed).sha256 == load(CLEAN).sha256
    assert load(typed).title == "parcels_v3"


@pytest.mark.parametrize(
    ("old", "new", "line", "advice"),
    [
        ("required", "requried", 8, "unknown key 'requried'; did you mean 'required'?"),
        ("layers", "Layers", 3, "did you mean 'layers'?"),
        ("crs: EPSG:27700", "crs: {value: 27700, severty: error}", 5, "did you mean 'severity'?"),
        ("crs: EPSG:27700", "crs: {value: 27700, severity: warn}", 5, "did you mean 'warning'?"),
        ("crs: EPSG:27700", "crs: {value: 27700, where: id > 1}", 5, "not about single rows"),
        ("27700", "277000", 5, "not a CRS that PROJ knows"),
        ("EPSG:27700", "britain", 5, "not a CRS that PROJ knows"),
        ("EPSG:27700", "", 5, "has no value"),
        ("MultiPolygon", "MultiPoligon", 6, "did you mean 'MultiPolygon'?"),
        ("MultiPolygon", "MultiPolygon Z", 6, "geometry.dimensions"),
        ("geometry_type: MultiPolygon", "crs: 4326", 6, "'crs' is repeated; it is also on line 5"),
        ("    crs", "\tcrs", 5, "tab"),
        ("integer", "interger", 8, "did you mean 'integer'?"),
        ("required: true", "required: maybe", 8, "'maybe' should be a valid boolean"),
        ("required: true", "required: {mostly: 99}", 8, "less than or equal to 1"),
        ("required: true", "required: {mostly: 0.9, max_count: 1}", 8, "not both"),
        ("required: true", "range: [9, 1]", 8, "above the highest"),
        ("required: true", "range: [1, 5,000]", 8, "no commas within a number"),
        ("required: true", "range: [01/02/2024, now]", 8, "a date written as 2024-12-31"),
        ("required: true", "range: [2024-02-30, now]", 8, "day"),
        ("required: true", "range: {mostly: 0.5}", 8, "value is missing"),
        ("required: true", "pattern: '('", 8, "not a regular expression"),
        ("required: true", 'pattern: "\\d"', 8, "single quotes"),
        ("required: true", "fresh: 3", 8, "2 days"),
        ("required: true", "fresh: 3m", 8, "2 days"),
        ("true}", "true}\n      ID: {}", 7, "do not differ by letter case"),
        ("EPSG:27700", "${crs}", 5, "'crs' was given no value"),
    ],
)
def test_a_bad_contract_gives_the_line_and_advice(load, old, new, line, advice):
    with pytest.raises(ContractError) as raised:
        load(CLEAN.replace(old, new))
    assert f"contract.yaml, line {line}:" in str(raised.value) and advice in str(raised.value)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "is empty"),
        ("- a", "not a mapping"),
        ("name: caf\xe9".encode("latin-1"), "save it as UTF-8"),
        ("a: " + "[\n " * 100_000, "nest"),
        ("- " * 100 + "x", "nested more than"),
        ("a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(60)), "values"),
        ("extends: contract.yaml", "circle"),
        ("extends: absent.yaml", "cannot read the contract"),
        (CLEAN + "---\n" + CLEAN, "second YAML document"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_file_that_is_no_contract_is_refused(load, text, cause):
    with pytest.raises(ContractError, match=cause):
        load(text)


def test_unquoted_values_in_an_allowed_list_keep_their_spelling(load, path):
    values = ["no", "007", "2024-01-01", "1.10", "12:30", "7", "False", "1.1"]
    build(path, len(values), columns={"Code TEXT": values})
    rules = load(
        "layers:\n  PARCELS:\n    columns:\n      code: {allowed: [no, 007, 2024-01-01, 1.10, 12:30]}"
    )
    assert check(path, rules).record("column.allowed").fids == (6, 7, 8)


def test_a_contract_extends_another_and_takes_variables(load):
    load(CLEAN + "    geometry:\n      extent: ${box}\nvariables:\n  box: [0, 0, 1, 1]", "base.yaml")
    own = "extends: base.yaml\nname: ${who}_parcels\n"
    own += "layers: {Parcels: {crs: {severity: warning}, id_column: id}}"
    rules = load(own, who="north", box=[1, 2, 3, 4])
    layer = rules.layer("parcels")
    assert (rules.title, layer.geometry.extent.value, layer.id_column) == (
        "north_parcels_v3",
        (1, 2, 3, 4),
        "id",
    )
    assert (layer.crs.value, layer.crs.severity) == ("EPSG:27700", "warning")
    with pytest.raises(ContractError, match="did you mean 'box'"):
        load(own, who="north", bxo=[1, 2, 3, 4])
    assert load(own, who="south").layer("parcels").geometry.extent.value == (0, 0, 1, 1)


def test_an_error_in_a_base_names_that_file(load, tmp_path):
    (tmp_path / "base.yaml").write_text(CLEAN.replace("crs", "src"))
    with pytest.raises(ContractError, match=r"base\.yaml, line 5"):
        load("extends: base.yaml\nlayers: {parcels: {id_column: id}}")


def test_anchors_and_merge_keys_share_settings(load):
    rules = load("layers:\n  a: &shared {crs: 27700, id_column: x}\n  b: {<<: *shared, id_column: y}")
    assert (rules.layer("b").crs.value, rules.layer("b").id_column) == ("EPSG:27700", "y")


def test_an_unquoted_query_between_braces_keeps_its_commas(tmp_path):
    def query(written):
        (tmp_path / "c.yaml").write_text(
            f"layers:\n  a:\n    sql:\n      b: {{value: {written}, message: m}}"
        )
        return load_contract(tmp_path / "c.yaml").layer("a").sql["b"].value

    assert query("SELECT fid, x, y FROM a WHERE x > 3") == "SELECT fid, x, y FROM a WHERE x > 3"
    with pytest.raises(ContractError, match="unknown key"):
        query("SELECT fid FROM a WHERE x = 'b,c'")
