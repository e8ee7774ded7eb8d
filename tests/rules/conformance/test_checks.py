"""Each covered requirement rejects something, at the right severity, and sound variants pass."""

import re
from pathlib import Path

import pytest

CONTENTS = "UPDATE gpkg_contents SET {} WHERE table_name = 'parcels'".format
GEOMETRY = "UPDATE gpkg_geometry_columns SET {}".format
SRS = "UPDATE gpkg_spatial_ref_sys SET {} WHERE srs_id = {}".format
MATRIX_SET = "UPDATE gpkg_tile_matrix_set SET {}".format
LEVEL = "UPDATE gpkg_tile_matrix SET {} WHERE zoom_level = 2".format
REFERENCE = "UPDATE gpkg_metadata_reference SET {}".format
CONSTRAINT = "UPDATE gpkg_data_column_constraints SET {} WHERE constraint_name = '{}'".format
DESCRIBED = "UPDATE gpkg_data_columns SET {} WHERE column_name = 'code'".format
REGISTER = "INSERT INTO gpkg_extensions VALUES ({})".format
UNREGISTER = "DELETE FROM gpkg_extensions WHERE extension_name = '{}'".format
UNLIST = "DELETE FROM gpkg_contents WHERE table_name = '{}'".format
LIST = "INSERT INTO gpkg_contents (table_name, data_type) VALUES ('extra', '{}')".format


def rebuilt(table, select="*"):
    """The same rows with no constraints."""
    return (
        f"CREATE TABLE t AS SELECT {select} FROM {table}; DROP TABLE {table}; ALTER TABLE t RENAME TO {table}"
    )


def feature_view(select):
    described = "INSERT INTO gpkg_geometry_columns VALUES ('extra', 'geom', 'POLYGON', 27700, 0, 0)"
    return f"CREATE VIEW extra AS SELECT {select}; {LIST('features')}; {described}"


def as_view(table, select):
    return f"ALTER TABLE {table} RENAME TO stored; CREATE VIEW {table} AS SELECT {select} FROM stored"


ERRORS = [
    (10, "DROP TABLE gpkg_spatial_ref_sys"),
    (10, "ALTER TABLE gpkg_spatial_ref_sys DROP definition"),
    (13, "DROP TABLE gpkg_contents"),
    (13, "ALTER TABLE gpkg_contents DROP data_type"),
    (13, "ALTER TABLE gpkg_contents DROP description"),
    (14, LIST("attributes")),
    (14, f"CREATE VIEW extra AS SELECT * FROM gone; {LIST('attributes')}"),
    (16, CONTENTS("srs_id = 5")),
    (18, UNLIST("parcels")),
    (18, CONTENTS("data_type = 'Features'")),
    (21, "DROP TABLE gpkg_geometry_columns"),
    (21, "ALTER TABLE gpkg_geometry_columns DROP z"),
    (22, "DELETE FROM gpkg_geometry_columns"),
    (23, GEOMETRY("table_name = 'PARCELS'")),
    (24, GEOMETRY("column_name = 'shape'")),
    (26, GEOMETRY("srs_id = 5")),
    (34, UNLIST("photos")),
    (38, "DROP TABLE gpkg_tile_matrix_set"),
    (40, "DELETE FROM gpkg_tile_matrix_set"),
    (41, MATRIX_SET("srs_id = 5")),
    (42, "DROP TABLE gpkg_tile_matrix"),
    (44, "DELETE FROM gpkg_tile_matrix WHERE zoom_level = 1"),
    (47, LEVEL("matrix_width = 0")),
    (48, LEVEL("matrix_height = -1")),
    (49, LEVEL("tile_width = 'wide'")),
    (50, LEVEL("tile_height = 0")),
    (51, LEVEL("pixel_x_size = 0")),
    (52, LEVEL("pixel_y_size = -1")),
    (54, "ALTER TABLE photos DROP tile_data"),
    (55, "UPDATE photos SET zoom_level = 3 WHERE id = 3"),
    (56, "UPDATE photos SET tile_column = 4 WHERE id = 3"),
    (57, "UPDATE photos SET tile_row = -1 WHERE id = 3"),
    (118, "UPDATE gpkg_contents SET data_type = 'ATTRIBUTES' WHERE table_name = 'owners'"),
    (144, MATRIX_SET("max_x = min_x")),
    (23, CONTENTS("data_type = 'feature'")),
    (75, "DELETE FROM gpkg_geometry_columns; " + CONTENTS("data_type = 'attributes'")),
]
WARNINGS = [
    (150, feature_view("a.fid, a.geom FROM parcels a, owners")),
    (151, f"CREATE VIEW extra AS SELECT a.fid FROM owners a, owners; {LIST('attributes')}"),
    (2, "PRAGMA application_id = 0"),
    (2, "PRAGMA user_version = 0"),
    (5, "ALTER TABLE owners ADD note VARCHAR(10)"),
    (7, "CREATE TABLE extra (name TEXT REFERENCES owners(name))"),
    (10, rebuilt("gpkg_spatial_ref_sys")),
    (11, "DELETE FROM gpkg_spatial_ref_sys WHERE srs_id = -1"),
    (11, SRS("organization = 'ESRI'", 4326)),
    (11, SRS("definition = 'Undefined'", 0)),
    (13, "ALTER TABLE gpkg_contents DROP last_change"),
    (14, "ALTER TABLE owners RENAME TO t; ALTER TABLE t RENAME TO Owners"),
    (15, CONTENTS("last_change = '2024-01-01 00:00:00'")),
    (15, CONTENTS("last_change = '2024-13-01T00:00:00.000Z'")),
    (16, "UPDATE gpkg_contents SET srs_id = 5 WHERE table_name = 'owners'"),
    (21, rebuilt("gpkg_geometry_columns")),
    (23, CONTENTS("data_type = 'attributes'")),
    (23, "INSERT INTO gpkg_geometry_columns VALUES ('gone', 'geom', 'POINT', 0, 0, 0)"),
    (25, GEOMETRY("geometry_type_name = 'Polygon'")),
    (25, GEOMETRY("geometry_type_name = 'BLOB'")),
    (26, GEOMETRY("srs_id = 0") + "; DELETE FROM gpkg_spatial_ref_sys WHERE srs_id = 0"),
    (27, GEOMETRY("z = 3")),
    (28, GEOMETRY("m = 'no'")),
    (29, rebuilt("parcels")),
    (30, "ALTER TABLE parcels ADD centre POINT"),
    (31, GEOMETRY("geometry_type_name = 'GEOMETRY'")),
    (35, LEVEL("pixel_x_size = 0.5, matrix_width = 8")),
    (39, "INSERT INTO gpkg_tile_matrix_set VALUES ('gone', 0, 0, 0, 1, 1)"),
    (43, "INSERT INTO gpkg_tile_matrix VALUES ('gone', 0, 1, 1, 1, 1, 1, 1)"),
    (45, MATRIX_SET("max_y = 2000")),
    (46, "INSERT INTO gpkg_tile_matrix VALUES ('photos', -1, 1, 1, 128, 128, 8, 8)"),
    (53, LEVEL("pixel_x_size = 2, tile_width = 128")),
    (54, rebuilt("photos")),
    (58, rebuilt("gpkg_extensions")),
    (60, REGISTER("'gone', NULL, 'acme_x', 'x', 'read-write'")),
    (61, REGISTER("'parcels', 'gone', 'acme_x', 'x', 'read-write'")),
    (61, REGISTER("NULL, 'geom', 'acme_x', 'x', 'read-write'")),
    (62, REGISTER("NULL, NULL, 'no author', 'x', 'read-write'")),
    (62, REGISTER("NULL, NULL, 'gpkg_invented', 'x', 'read-write'")),
    (63, REGISTER("NULL, NULL, 'acme_x', ' ', 'read-write'")),
    (64, REGISTER("NULL, NULL, 'acme_x', 'x', 'READ-WRITE'")),
    (67, REGISTER("'parcels', 'geom', 'gpkg_geom_Curve', 'x', 'read-write'")),
    (68, GEOMETRY("geometry_type_name = 'CURVEPOLYGON'")),
    (75, REGISTER("'owners', 'name', 'gpkg_rtree_index', 'x', 'write-only'")),
    (76, "DROP TABLE gpkg_extensions"),
    (76, "UPDATE gpkg_extensions SET scope = 'read-write'"),
    (77, "DROP TABLE rtree_parcels_geom"),
    (93, "ALTER TABLE gpkg_metadata RENAME md_standard_uri TO md_standard_URI"),
    (95, "DROP TABLE gpkg_metadata_reference"),
    (96, REFERENCE("reference_scope = 'ROW'")),
    (97, REFERENCE("table_name = 'gone'")),
    (97, REFERENCE("reference_scope = 'geopackage'")),
    (98, REFERENCE("column_name = 'gone'")),
    (98, REFERENCE("reference_scope = 'row'")),
    (99, REFERENCE("row_id_value = NULL")),
    (99, REFERENCE("row_id_value = 99")),
    (100, REFERENCE("timestamp = 'yesterday'")),
    (101, REFERENCE("md_file_id = 2")),
    (101, "DROP TABLE gpkg_metadata"),
    (102, REFERENCE("md_parent_id = 1")),
    (102, REFERENCE("md_parent_id = 2")),
    (103, "ALTER TABLE gpkg_data_columns DROP title"),
    (104, DESCRIBED("table_name = 'gone'")),
    (105, DESCRIBED("column_name = 'gone'")),
    (106, DESCRIBED("constraint_name = 'gone'")),
    (107, "ALTER TABLE gpkg_data_column_constraints RENAME min_is_inclusive TO minIsInclusive"),
    (108, CONSTRAINT("constraint_type = 'regex'", "codes")),
    (109, CONSTRAINT("constraint_name = 'tenures'", "codes")),
    (110, CONSTRAINT("value = '5'", "height")),
    (111, CONSTRAINT("min = 20", "height")),
    (111, CONSTRAINT("max = NULL", "height")),
    (112, CONSTRAINT("max_is_inclusive = NULL", "height")),
    (113, CONSTRAINT("min = 1", "codes")),
    (114, CONSTRAINT("value = NULL", "codes")),
    (115, "ALTER TABLE gpkg_spatial_ref_sys DROP definition_12_063"),
    (116, SRS("definition_12_063 = definition", 27700)),
    (117, SRS("definition = 'undefined'", 27700)),
    (119, f"CREATE TABLE extra (id INT PRIMARY KEY); {LIST('attributes')}"),
    (119, f"CREATE TABLE extra (id INTEGER PRIMARY KEY) WITHOUT ROWID; {LIST('attributes')}"),
    (140, UNREGISTER("gpkg_metadata")),
    (141, UNREGISTER("gpkg_schema")),
    (141, "DROP TABLE gpkg_data_columns; DROP TABLE gpkg_data_column_constraints"),
    (145, UNREGISTER("gpkg_crs_wkt")),
    (147, MATRIX_SET("srs_id = 4326")),
    (150, feature_view("tenure, geom FROM parcels")),
    (153, as_view("photos", "tile_data, zoom_level, tile_column, tile_row")),
]
SOUND = [
    "DELETE FROM owners WHERE fid = 2",  # An orphan is a fault of the data.
    "",
    "PRAGMA user_version = 10400",
    f"PRAGMA application_id = {0x47503131}; PRAGMA user_version = 0; {UNREGISTER('gpkg_metadata')}",
    f"""PRAGMA application_id = {0x47503130}; {UNREGISTER("gpkg_schema")};
    ALTER TABLE gpkg_data_column_constraints RENAME min_is_inclusive TO minIsInclusive""",
    feature_view("fid, geom FROM parcels"),
    as_view("photos", "*"),
    as_view("gpkg_geometry_columns", "*"),
    SRS("""definition = 'undefined', definition_12_063 = 'PROJCRS["Grid"]'""", 27700),
    LEVEL("pixel_x_size = 0.5, matrix_width = 8")
    + ";"
    + REGISTER("'photos', 'tile_data', 'gpkg_zoom_other', 'x', 'read-write'"),
    "ALTER TABLE owners ADD twice REAL AS (fid * 2)",
]


@pytest.mark.parametrize(("requirement", "script"), ERRORS)
def test_damage_that_costs_a_consumer_data_is_one_error(violations_after, requirement, script):
    errors = {found.requirement for found in violations_after(script) if found.severity == "error"}
    assert errors == {requirement}


@pytest.mark.parametrize(("requirement", "script"), WARNINGS)
def test_what_readers_cope_with_is_only_a_warning(violations_after, requirement, script):
    found = violations_after(script)
    assert requirement in {departure.requirement for departure in found}
    assert {departure.severity for departure in found} == {"warning"}


@pytest.mark.parametrize("script", SOUND)
def test_sound_files_have_no_departures(violations_after, script):
    assert violations_after(script) == []


def test_the_manual_lists_exactly_the_requirements_that_are_tested():
    page = (Path(__file__).parents[3] / "docs/reference/conformance.md").read_text(encoding="utf-8")
    covered = page.split("## Covered here")[1].split("\n## ")[0]
    cells = re.findall(r"^\| ([\d, ]+) \|", covered, re.MULTILINE)
    listed = {int(number) for cell in cells for number in cell.split(",")}
    assert listed == {requirement for requirement, _ in ERRORS + WARNINGS}
