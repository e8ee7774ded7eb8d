import pytest

from tests.builder import blob, build, edit, square

BOWTIE = "POLYGON ((451000 200000, 451010 200010, 451010 200000, 451000 200010, 451000 200000))"


@pytest.fixture
def gpkg():
    """Imported by the tests that need it, since GX takes seconds."""
    from airflow_gpkg_quality import gx

    return gx


@pytest.fixture
def damaged(path):
    """Fids run from 10 in steps of 10, and each id is its fid + 1000."""
    geometries = [
        square(0),
        square(1),
        BOWTIE,  # 30
        None,  # 40
        "POLYGON EMPTY",  # 50
        square(1),  # 60 repeats 20
        "POLYGON ((0 0, 1 0, 1 1, 0 0))",  # 70
        "POLYGON ((452000.12345 200000, 452010 200000, 452010 200010, 452000.12345 200000))",  # 80
        "MULTILINESTRING ((453000 200000, 453010 200000))",  # 90
        "POLYGON Z ((454000 200000 1, 454010 200000 1, 454010 200010 1, 454000 200000 1))",  # 100
        square(9),  # 110 is cut short below
    ]
    fids = list(range(10, 120, 10))
    columns = {
        "id INTEGER": [fid + 1000 for fid in fids],
        "big INTEGER": [2**53, 2**53 + 1, None, 7, 7, 1, 2, 3, 4, 5, -6],
        "uprn TEXT": [
            "1",
            "2",
            "x<img src=x onerror=alert(1)>",
            None,
            "",
            "6",
            "7\n",
            "\u0668",
            "9",
            "9",
            "11",
        ],
        "area REAL": [1, 2, 3, 4, 500, 6, 7, None, 9, 10, -1],
        "seen DATETIME": ["2020-01-01T00:00:00Z"] * 8
        + ["2020-12-31T23:30:00-02:00", None, "1999-01-01T00:00:00Z"],
        "day DATE": ["2020-12-31"] * 10 + ["2021-01-01"],
        "open BOOLEAN": [1] * 9 + [None, 0],
    }
    build(path, geometries, fids=fids, columns=columns, geometry_type="GEOMETRY", z=2)
    return edit(path, "UPDATE parcels SET geom = ? WHERE fid = 110", blob(square(9))[:-9])
