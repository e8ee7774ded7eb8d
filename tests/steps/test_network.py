"""`repair(method="network")`."""

import numpy as np
import pytest
import shapely

from airflow_gpkg_quality import check
from airflow_gpkg_quality.brackets.matching import changes
from airflow_gpkg_quality.errors import InputError, UsageError
from airflow_gpkg_quality.geopackage.crs import crs_from_text
from airflow_gpkg_quality.steps.repair import repair
from tests.builder import build, contract
from tests.steps.reading import shapes

pytestmark = pytest.mark.usefixtures("unforked")


def mend(tmp_path, lines, columns=None, file=None, **options):
    columns = {"id INTEGER": range(11, 11 + len(lines)), **(columns or {})}
    source = build(
        tmp_path / "in.gpkg", list(lines), columns=columns, geometry_type="LINESTRING", **file or {}
    )
    result = repair(source, tmp_path / "out.gpkg", method="network", id_column="id", **options)
    return result, list(shapes(tmp_path / "out.gpkg").values())


def places(path):
    report = check(path, contract(**{"class": "network"}))
    return {
        record.rule: [one.place for one in report.findings.get(record.key, ())]
        for record in report.results
        if record.level == "topology" and record.severity != "record"
    }


def test_ends_are_snapped_and_crossings_noded_with_heights_and_measures(tmp_path):
    lines = [
        "0 0 0 0, 100 0 10 100",
        "20 30 5 0, 20 0.5 2 7",
        "50 30 5 0, 50 -0.5 5 61",
        "80 9 8 0, 80 -9 8 18",
    ]
    bridge = "LINESTRING ZM (90 9 20 0, 90 -9 20 1)"
    result, after = mend(
        tmp_path, [*(f"LINESTRING ZM ({one})" for one in lines), bridge], file={"z": 1, "m": 1}
    )
    assert [shapely.to_wkt(one, 6).removeprefix("MULTILINESTRING ZM ") for one in after] == [
        "((0 0 0 0, 20 0 2 20), (20 0 2 20, 50 0 5 50), (50 0 5 50, 80 0 8 80), (80 0 8 80, 100 0 10 100))",
        "((20 30 5 0, 20 0.5 2 7, 20 0 2 7))",
        "((50 30 5 0, 50 0 5 60))",
        "((80 9 8 0, 80 0 8 9), (80 0 8 9, 80 -9 8 18))",
        "((90 9 20 0, 90 -9 20 1))",
    ]
    assert (result.changed.ids, result.rows_out, result.noted) == ([11, 12, 13, 14], 5, {})
    assert (result.counts["near_misses_before"], result.counts["near_misses_after"]) == (2, 0)


@pytest.mark.parametrize("seed", range(4))
def test_a_shaken_grid_is_mended_within_the_distance_and_passes_its_bracket(tmp_path, seed):
    random = np.random.default_rng(seed)
    starts = random.permutation(np.mgrid[:7, :7].reshape(2, -1).T) * 30.0
    xy = np.array([[one, one + step] for one in starts for step in ((30, 0), (0, 30))])[:80]
    xy = np.r_[xy, random.uniform(0, 200, (6, 2, 2))]
    xy += random.uniform(-0.3, 0.3, xy.shape) * (random.random((len(xy), 2, 1)) < 0.3)
    lines = shapely.linestrings(xy + np.array([450_000, 200_000]))
    result, after = mend(tmp_path, lines)
    assert shapely.hausdorff_distance(lines, after).max() <= 1
    moved = ~shapely.equals_exact(shapely.multilinestrings(lines[:, None]), after)
    assert result.changed.all_fids == (np.flatnonzero(moved) + 1).tolist()
    old, new, crs = places(tmp_path / "in.gpkg"), places(tmp_path / "out.gpkg"), crs_from_text("EPSG:27700")
    assert old["topology.near_misses"] and not new["topology.crossings"] + new["topology.unsplit_junctions"]
    for rule in new:
        blamed = changes(old[rule], new[rule], crs, crs, 1)
        assert not blamed.new + blamed.grown, rule


def test_what_cannot_be_mended_is_noted(tmp_path):
    # The first line doubles back, so a split would make two parts that share a stretch.
    lines = ["LINESTRING (5 0.004, 0 0, 50 0)", "LINESTRING (0 0, 0 9)", "LINESTRING (2 9, 2 -9)"]
    result, after = mend(tmp_path, lines)
    assert 11 in result.noted["unrepaired"].ids and 11 not in result.changed.ids
    assert shapely.get_num_geometries(after[0]) == 1


@pytest.mark.airflow
@pytest.mark.usefixtures("airflow")
def test_the_operator_takes_a_distance_and_a_level_column(tmp_path):
    from airflow_gpkg_quality.operators.steps import GpkgRepairOperator  # Imports Airflow.

    lines = ["LINESTRING (0 0, 90 0)", "LINESTRING (9 9, 9 -9)", "LINESTRING (92 0, 99 0)"]
    source = build(
        tmp_path / "in.gpkg", lines, columns={"level INTEGER": [0, 1, 0]}, geometry_type="LINESTRING"
    )
    options = {"method": "network", "tolerance_m": "3", "level_column": "level"}
    operator = GpkgRepairOperator(task_id="mend", source="a", target="b", **options)
    result = operator.run_step(source, tmp_path / "out.gpkg")
    assert (result.changed.fids, result.notes) == ([1], [])


def test_a_layer_without_lines_and_a_misplaced_option_are_refused(tmp_path):
    source = build(tmp_path / "in.gpkg")
    with pytest.raises(InputError, match="it has no lines"):
        repair(source, tmp_path / "out.gpkg", method="network")
    with pytest.raises(UsageError, match="level_column goes with"):
        repair(source, tmp_path / "out.gpkg", level_column="level")
