"""A drafted waiver covers the fault as it was, and no new one."""

import numpy as np
import pytest
import shapely
from shapely import affinity

from airflow_gpkg_quality import check
from airflow_gpkg_quality.cli.main import main
from tests.builder import build, square

LAKE = {(2, 2), (2, 3), (2, 4), (3, 2), (4, 2)}


def drafted(path, layer):
    (terms := path.with_name("c.yaml")).write_text(f"name: p\nlayers:\n  parcels: {layer}\n")
    waivers = path.with_name("w.yaml")
    assert main(["waive", str(path), "--contract", str(terms), "--reason", "r", "-o", str(waivers)]) == 0
    terms.write_text(f"{terms.read_text()}waivers: w.yaml\n")
    return terms


def fabric(path, missing, east=0):
    cells = [(column, row) for column in range(7) for row in range(7) if (column, row) not in missing]
    return build(path, [affinity.translate(square(column), east, 10 * row) for column, row in cells])


@pytest.fixture(scope="module")
def lake(tmp_path_factory):
    return drafted(fabric(tmp_path_factory.mktemp("lake") / "a.gpkg", LAKE), "{class: partition}")


@pytest.mark.parametrize(
    ("missing", "east", "passes"),
    [
        (LAKE, 0, True),
        (LAKE - {(2, 4)}, 0, True),
        (set(), 0, True),
        (set(), 5000, True),
        (LAKE - {(2, 4)} | {(3, 3)}, 0, False),
        (LAKE | {(0, 3), (1, 3)}, 0, False),
    ],
    ids=["same", "shrunk", "filled", "another region", "moved in its box", "opened to the outside"],
)
def test_a_waived_lake_may_only_shrink(tmp_path, lake, missing, east, passes):
    record = check(fabric(tmp_path / "b.gpkg", missing, east), lake).record("topology.gaps")
    assert record.status == ("passed" if passes else "failed")


@pytest.mark.parametrize(
    ("query", "before", "after"),
    [
        ("SELECT fid, t FROM parcels", "x" * 200, "x" * 20_000),
        ("SELECT DISTINCT t FROM parcels", "x" * 200 + "1", "x" * 200 + "2"),
        ("SELECT fid, CAST(t AS BLOB) AS t FROM parcels", "a", "b"),
        (f"SELECT {', '.join(map(str, range(12)))}, t FROM parcels", "a", "b"),
    ],
    ids=["long text", "no fid", "blob", "thirteenth column"],
)
def test_a_waiver_sees_what_its_message_leaves_out(tmp_path, query, before, after):
    def file(name, text, fid):
        return build(tmp_path / name, 1, columns={"t TEXT": [text]}, fids=[fid])

    terms = drafted(file("a.gpkg", before, 1), f"{{sql: {{odd: '{query}'}}}}")
    assert check(file("b.gpkg", before, 7), terms).passed
    assert not check(file("c.gpkg", after, 1), terms).passed


def tangle(path, change=lambda xy: xy):
    """Write a ring of 20,000 vertices, in degrees, that crosses itself in two places."""
    turn = np.linspace(0, 2 * np.pi, 20_000, endpoint=False)
    xy = np.c_[5 + np.cos(turn), 0.5 + np.sin(turn)].round(7)
    xy[[100, 103, 9000, 9003]] = xy[[103, 100, 9003, 9000]]
    return build(path, [shapely.Polygon(change(xy))], srs_id=4326)


@pytest.fixture(scope="module")
def waived_tangle(tmp_path_factory):
    return drafted(tangle(tmp_path_factory.mktemp("tangle") / "a.gpkg"), "{}")


@pytest.mark.parametrize(
    ("change", "passes"),
    [
        (lambda xy: xy + np.random.default_rng(1).choice([-1e-15, 1e-15], xy.shape), True),
        (lambda xy: np.roll(xy + 1e-12, 12_000, axis=0)[::-1], True),
        (lambda xy: xy + 1e-7 * (np.arange(len(xy)) == 5000)[:, None], False),
        (lambda xy: np.r_[xy[:5000], xy[[5002, 5001, 5000]], xy[5003:]], False),
        (lambda xy: xy + 1e-6, False),
    ],
    ids=["last digits", "another first fault", "a vertex moved 1 cm", "a new crossing", "all moved"],
)
def test_a_waiver_survives_a_re_export_and_no_edit(tmp_path, waived_tangle, change, passes):
    assert check(tangle(tmp_path / "b.gpkg", change), waived_tangle).passed == passes
