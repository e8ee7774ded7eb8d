import pytest

from airflow_gpkg_quality import check
from airflow_gpkg_quality.errors import ContractError
from tests.builder import build, contract, square

FOREVER = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n) SELECT i FROM n"


@pytest.fixture
def run(path):
    shapes = [square(0), square(1), "POLYGON EMPTY", None]
    build(path, shapes, columns={"id INTEGER": [11, 12, 13, 14], "owner TEXT": ["a", "b", "a", "b"]})
    return lambda rule, **options: check(path, contract(id_column="id", sql={"own": rule}), **options)


def test_rows_with_a_fid_get_their_ids_and_show_their_columns(run):
    record = run("SELECT fid, owner FROM parcels WHERE owner = 'b';").record("sql.own")
    assert (record.fids, record.ids, record.checked, record.blocks) == ((2, 4), (12, 14), 4, True)
    assert record.examples[0].message == "fid=2, owner='b'"


def test_a_group_by_needs_no_fid(run):
    record = run("SELECT owner, count(*) AS n FROM parcels GROUP BY owner HAVING n > 1").record("sql.own")
    assert (record.count, record.fids) == (2, ()) and "owner='a', n=2" in record.message


@pytest.mark.parametrize(
    ("condition", "fids"),
    [
        ("ST_MinX(geom) = 450010 AND ST_MaxX(geom) = 450020", (2,)),
        ("ST_MaxY(geom) - ST_MinY(geom) = 10", (1, 2)),
        ("ST_IsEmpty(geom)", (3,)),
        ("ST_Area(geom) = 100 AND ST_Length(geom) = 40", (1, 2)),
        ("ST_GeometryType(geom) = 'POLYGON' AND ST_SRID(geom) = 27700", (1, 2, 3)),
        ("""\"owner" = 'b' OR owner = '"--' /* "x" */; -- done""", (2, 4)),
        ("fid IN (SELECT id FROM rtree_parcels_geom WHERE minx > 450005)", (2,)),
    ],
)
def test_spatial_functions_and_the_index(run, condition, fids):
    assert run(f"SELECT fid FROM parcels WHERE {condition}").record("sql.own").fids == fids


def test_where(run):
    with_fid = run({"value": "SELECT fid FROM parcels WHERE owner = 'b'", "where": "id < 14"}).record(
        "sql.own"
    )
    assert (with_fid.fids, with_fid.checked) == ((2,), 3)
    grouped = {"value": "SELECT owner FROM parcels GROUP BY owner HAVING count(*) > 1", "where": "id < 14"}
    assert run(grouped).record("sql.own").count == 1


@pytest.mark.parametrize(
    "statement",
    [
        "ATTACH '{out}' AS other",
        "VACUUM INTO '{out}'",
        "DELETE FROM parcels",
        "SELECT 1); ATTACH '{out}' AS other; SELECT (1",
        "SELECT 1 FROM parcels); VACUUM INTO '{out}'; SELECT (1",
        "SELECT writefile('{out}', 'x')",
        "SELECT load_extension('{out}')",
        "SELEC fid FROM parcels",
    ],
)
def test_nothing_but_a_select_runs(run, path, statement):
    before = path.read_bytes()
    try:
        assert run(statement.format(out=path.with_name("out"))).record("sql.own").status == "errored"
    except ContractError as error:
        assert "not one read-only SELECT" in str(error)
    assert list(path.parent.iterdir()) == [path] and path.read_bytes() == before


@pytest.mark.parametrize(
    ("query", "cause"),
    [
        (f"{FOREVER} WHERE i < 0", "time limit"),
        (FOREVER, "limit"),
        ("SELECT zeroblob(1000000000) || 'x'", "too big"),
        ("SELECT fid FROM parcels WHERE onwer = 'a'", "no such column: onwer"),
        ('SELECT fid FROM parcels WHERE "onwer" IS NULL', "no such column: onwer"),
        # One call that never returns to Python, so only the kernel can stop it.
        ("SELECT instr(printf('%.*c', 9000000, 'a'), printf('%.*c', 4000000, 'a') || 'b')", "time limit"),
    ],
)
def test_a_query_that_cannot_finish_errors_alone(run, query, cause):
    (blocker,) = run({"value": query, "timeout_s": 0.2, "severity": "warning"}).blocking
    assert (blocker.rule, blocker.status, blocker.count) == ("sql.own", "errored", None)
    assert cause in blocker.message


def test_the_fid_of_another_table_is_not_taken_for_the_layers(run, path):
    build(path, layer="owners", geometry_type=None)
    record = run({"value": "SELECT fid FROM owners", "where": "id > 99"}).record("sql.own")
    assert (record.count, record.fids) == (3, ())


def test_a_message_has_the_columns_of_the_query_and_of_the_row(run):
    query = "SELECT fid, id / 7.0 AS Share, NULL AS note, 'a' || char(10) AS text FROM parcels WHERE id = 12"
    record = run({"value": query, "message": "{owner} has {share:.1f}% {{{note}}} {text}"}).record("sql.own")
    assert record.message == "1 of 4 rows break the rule 'own'; first: fid 2 (id 12): b has 1.7% {NULL} a\\n"


def test_a_message_with_an_unknown_column_blocks_even_without_findings(run):
    (blocker,) = run({"value": "SELECT fid FROM parcels WHERE 0", "message": "{onwer}"}).blocking
    assert "did you mean 'owner'" in blocker.message


def test_a_query_about_the_file_runs_once_and_finds_absent_optional_tables_empty(path):
    query = (
        "SELECT table_name FROM gpkg_contents WHERE table_name NOT IN (SELECT metadata FROM gpkg_metadata)"
    )
    rules = {"sql": {"described": {"value": query, "message": "{table_name} has no metadata"}}}
    (blocker,) = check(build(path), rules, sample=1).blocking
    assert (blocker.key, blocker.message) == ("sql.described", "parcels has no metadata")
