import numpy as np
import pyproj
import pytest
import shapely
from shapely import box

from airflow_gpkg_quality import check
from airflow_gpkg_quality.brackets.matching import changes
from airflow_gpkg_quality.errors import InputError, UsageError
from airflow_gpkg_quality.geopackage.crs import crs_from_text
from airflow_gpkg_quality.steps.repair import repair
from tests.blobs import header
from tests.builder import build, contract
from tests.rules.topology.test_arcs import parcel
from tests.steps.reading import rows, shapes

pytestmark = pytest.mark.usefixtures("unforked")
ORIGIN = np.array([450_000, 200_000])


def write(tmp_path, polygons, srs_id=27700, **options):
    project = pyproj.Transformer.from_crs(27700, srs_id, always_xy=True).transform
    placed = [shapely.affinity.translate(one, *ORIGIN) for one in polygons]
    if srs_id != 27700:
        placed = shapely.transform(placed, project, interleaved=False)
    ids = {"id TEXT": [f"p{number}" for number in range(len(polygons))]}
    return build(tmp_path / "in.gpkg", list(placed), columns=ids, srs_id=srs_id, **options)


def cleaned(source, **options):
    return repair(source, source.with_name("out.gpkg"), method="coverage", id_column="id", **options)


def defects(path):
    findings = check(path, contract(**{"class": "partition"}), levels=["topology"]).findings
    return {
        key.split()[0].removeprefix("topology."): [one.place for one in findings[key]] for key in findings
    }


def damaged_fabric(seed):
    """Voronoi cells, of which a third have had their vertices moved by up to 20 cm."""
    chance = np.random.default_rng(seed)
    seeds = np.mgrid[5:80:10, 5:80:10].reshape(2, -1).T + chance.uniform(-3, 3, (64, 2))
    cells = shapely.get_parts(shapely.voronoi_polygons(shapely.multipoints(seeds))) & box(0, 0, 80, 80)
    for row in chance.choice(len(cells), 20, replace=False):
        xy = shapely.get_coordinates(cells[row])[:-1]
        cells[row] = shapely.Polygon(xy + chance.uniform(-0.14, 0.14, xy.shape)).convex_hull
    return cells


@pytest.mark.parametrize(("seed", "srs_id"), [(1, 27700), (2, 27700), (3, 4326), (4, 3857)])
def test_a_damaged_fabric_comes_out_clean_and_near_what_it_was(tmp_path, seed, srs_id):
    source = write(tmp_path, damaged_fabric(seed), srs_id)
    result = cleaned(source, tolerance_m=0.5)
    before, after = defects(source), defects(tmp_path / "out.gpkg")
    assert before["overlaps"] and before["gaps"]
    assert not {"overlaps", "gaps"} & set(after)
    crs = crs_from_text(f"EPSG:{srs_id}")
    for rule, places in after.items():
        blamed = changes(before.get(rule, []), places, crs, crs, 0.5)
        assert not blamed.new + blamed.grown, rule
    query = "SELECT fid, id, geom FROM parcels"
    pairs = list(zip(rows(source, query), rows(tmp_path / "out.gpkg", query), strict=True))
    assert all(old[:2] == new[:2] for old, new in pairs)
    assert result.changed.all_ids == [old[1] for old, new in pairs if old != new]
    project = pyproj.Transformer.from_crs(srs_id, 27700, always_xy=True).transform
    old, new = (
        shapely.transform(list(shapes(path).values()), project, interleaved=False)
        for path in (source, tmp_path / "out.gpkg")
    )
    assert shapely.covers(shapely.buffer(old, 0.505), new).all()
    assert shapely.covers(shapely.buffer(new, 0.505), old).all()


def test_a_long_crack_is_shared_out_and_a_wide_gap_is_left(tmp_path):
    south = [box(x, 0, x + 10, 10) for x in range(0, 50, 10)]
    north = [box(x, 10.2, x + 12.5, 20) for x in np.arange(0, 50, 12.5)]
    ends = [box(-9, 0, 0, 20), box(50, 0, 70, 20) - box(55, 5, 60, 15)]
    result = cleaned(write(tmp_path, south + north + ends))
    assert result.counts == {"gaps_left": 1}
    assert result.settings == {"method": "coverage", "tolerance_m": 1}
    assert {rule: len(places) for rule, places in defects(tmp_path / "out.gpkg").items()} == {"gaps": 1}
    widths = np.diff(shapely.bounds(list(shapes(tmp_path / "out.gpkg").values()))[:9, ::2])
    assert widths.max() < 13.5


def test_sound_polygons_keep_their_bytes(tmp_path):
    fine = shapely.Polygon([(0, 0), (10, 0), (10, 10), (0.003, 10), (0, 10)])
    source = write(tmp_path, [fine, box(10, 0, 20, 10), box(50, 0, 60.2, 10), box(60, 0, 70, 10)])
    assert set(cleaned(source).changed.ids) <= {"p2", "p3"}
    assert not defects(tmp_path / "out.gpkg")


def test_each_polygon_keeps_its_own_heights(tmp_path):
    slope = shapely.Polygon([(0, 0, 5), (10.2, 0, 5), (10.2, 10, 15), (0, 10, 15)])
    flat = shapely.force_3d([box(10, 0, 20, 4), box(10, 4, 20, 10)], 99)
    assert cleaned(write(tmp_path, [slope, *flat], z=1)).changed.count
    first, *others = shapes(tmp_path / "out.gpkg").values()
    _, y, z = shapely.get_coordinates(first, include_z=True).T
    assert len(z) > 5 and z == pytest.approx(y - ORIGIN[1] + 5)
    assert set(shapely.get_coordinates(others, include_z=True)[:, 2]) == {99}


@pytest.mark.parametrize(
    ("second", "cause"),
    [
        (box(7, 0, 20, 10), "overlap 3 m deep"),
        (box(0, 0, 10, 10), "nothing would be left"),
        (shapely.Polygon([(10, 0), (20, 10), (20, 0), (10, 10)]), "not valid polygons"),
    ],
)
def test_it_stops_rather_than_go_too_far(tmp_path, second, cause):
    with pytest.raises(InputError, match=cause):
        cleaned(write(tmp_path, [box(0, 0, 10, 10), second]))
    assert not (tmp_path / "out.gpkg").exists()


def test_what_cannot_work_is_refused(tmp_path):
    source = write(tmp_path, [shapely.Point(0, 0)], geometry_type="POINT")
    with pytest.raises(InputError, match="no polygons"):
        cleaned(source)
    with pytest.raises(UsageError, match="number of metres"):
        cleaned(source, tolerance_m=-1)
    with pytest.raises(UsageError, match="tolerance_m goes with"):
        repair(source, tmp_path / "out.gpkg", tolerance_m=1)


def test_both_sides_of_an_arc_become_chords_together(tmp_path):
    def on(degrees, radius):
        return tuple(ORIGIN + radius * np.array([np.cos(np.radians(degrees)), np.sin(np.radians(degrees))]))

    arc, far = [on(angle, 50) for angle in (0, 45, 90)], [on(angle, 500) for angle in (10, 20, 30)]
    curved = [parcel(arc, on(0, 0)), parcel(arc[::-1], on(0, 99), on(90, 99)), parcel(far, on(20, 400))]
    overlapping = shapely.affinity.translate(box(10, -10, 20, 0.2), *ORIGIN)
    geometries = [*(header() + one for one in curved), overlapping, None]
    source = build(tmp_path / "in.gpkg", geometries, geometry_type="GEOMETRY", columns={"id TEXT": "abcde"})
    assert cleaned(source).noted["linearised"].ids == ["a", "b"]
    assert not defects(tmp_path / "out.gpkg")
