"""Foreign keys and the file's own constraints name the offending rows."""

import pytest


def offenders(found, requirement):
    """The table that each violation's message names, and its fid."""
    tables = ("""it's "a" {cell}""", "parcels", "malformed", "deeds", "photos", "twice")
    return [
        (next(table for table in tables if repr(table) in each.message), each.fid)
        for each in found
        if each.requirement == requirement
    ]


def constrained(declared, values, constraint):
    """A table with an awkward name, described in another letter case, whose column has one constraint."""
    return f"""
        CREATE TABLE "it's ""a"" {{cell}}" (id INTEGER PRIMARY KEY, "value ?" {declared});
        INSERT INTO "it's ""a"" {{cell}}" ("value ?") VALUES ({"), (".join(values.split())});
        INSERT INTO gpkg_data_columns (table_name, column_name, constraint_name)
          VALUES ('IT''S "A" {{CELL}}', 'VALUE ?', 'o''dd');
        INSERT INTO gpkg_data_column_constraints SELECT 'o''dd', *, NULL FROM (VALUES {constraint});
    """


def enum(*values):
    return ", ".join(f"('enum', '{value}', NULL, NULL, NULL, NULL)" for value in values)


@pytest.mark.parametrize(
    ("declared", "values", "constraint", "fids"),
    [
        ("INTEGER", "0 1 10 11 NULL", "('range', NULL, 1, 1, 10, 1)", [1, 4]),
        ("REAL", "1 1.5 10", "('range', NULL, 1, 0, 10, 0)", [1, 3]),
        ("REAL", "-1 1e300", "('range', NULL, 0, 1, 9e999, 1)", [1]),
        ("INTEGER", "-1 5 'n/a' x'35'", "('range', NULL, 0, 1, NULL, NULL)", [1, 3, 4]),
        ("TEXT", "'9' '11' '5x'", "('range', NULL, 1, 1, 10, 1)", [2, 3]),
        ("INTEGER", f"{2**53} {2**53 + 1}", f"('range', NULL, 0, 1, {2**53}, 1)", [2]),
        ("DATE", "'2024-01-01'", "('range', NULL, 0, 1, 10, 1)", []),
        ("TEXT COLLATE NOCASE", "'a' 'A' 'c' NULL", enum("a", "b"), [2, 3]),
        ("TEXT", "'01' '1'", enum("01"), [2]),
        ("INTEGER", "1 2 3", enum(1, 3), [2]),
        ("REAL", "1.0 2.5 3.5", enum(1, "2.50"), [3]),
        ("", "1 2", enum(1), [2]),
        ("TEXT", "'a' 'b'", enum("a") + ", ('enum', NULL, NULL, NULL, NULL, NULL)", [2]),
        ("TEXT", "'A1' 'a1' 'A12' NULL", "('glob', '[A-Z]?', NULL, NULL, NULL, NULL)", [2, 3]),
        ("INTEGER", "1999 3000", "('glob', '[1-2]???', NULL, NULL, NULL, NULL)", [2]),
    ],
)
def test_declared_constraints(violations_after, declared, values, constraint, fids):
    found = violations_after(constrained(declared, values, constraint))
    assert offenders(found, 106) == [("""it's "a" {cell}""", fid) for fid in fids]


def test_the_message_gives_the_value_and_the_constraint(violations_after):
    (found,) = violations_after("UPDATE parcels SET storeys = 10 WHERE fid = 2")
    assert found.cited == (
        "Requirement 106: 'storeys' in 'parcels' is 10, but the file's own constraint 'height' "
        "allows only numbers >= 1 and < 10"
    )


def test_the_column_names_of_version_1_0_are_understood(violations_after):
    found = violations_after(
        """ALTER TABLE gpkg_data_column_constraints RENAME max_is_inclusive TO maxIsInclusive;
        UPDATE parcels SET storeys = 10 WHERE fid = 2"""
    )
    assert offenders(found, 106) == [("parcels", 2)]


@pytest.mark.parametrize(
    ("key", "options", "fid"),
    [("INTEGER", "", 70), ("INT", "", 70), ("TEXT", "", 2), ("INTEGER", "WITHOUT ROWID", None)],
)
def test_a_dangling_reference_names_its_row(violations_after, key, options, fid):
    found = violations_after(
        f"""CREATE TABLE malformed (name TEXT REFERENCES owners(name));
        CREATE TABLE deeds (id {key} PRIMARY KEY, srs INTEGER REFERENCES gpkg_spatial_ref_sys) {options};
        INSERT INTO deeds VALUES (60, 0), (70, 99), (80, NULL)"""
    )
    assert offenders(found, 7) == [("malformed", None), ("deeds", fid)]


def test_stray_tiles_and_repeated_view_keys_are_named(violations_after):
    found = violations_after(
        """UPDATE photos SET tile_row = 2 WHERE id = 2;
        CREATE VIEW twice AS SELECT a.fid FROM parcels a JOIN owners b ON a.fid <= b.fid;
        INSERT INTO gpkg_contents (table_name, data_type) VALUES ('twice', 'attributes')"""
    )
    assert offenders(found, 57) == [("photos", 2)]
    assert offenders(found, 151) == [("twice", 1)]


def test_rows_can_be_left_unread(violations_after):
    script = "UPDATE parcels SET code = '?'; UPDATE photos SET tile_row = 9; PRAGMA user_version = 0"
    assert {found.requirement for found in violations_after(script)} == {2, 57, 106}
    assert {found.requirement for found in violations_after(script, scan_rows=False)} == {2}
