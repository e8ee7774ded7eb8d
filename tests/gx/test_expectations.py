import json
import struct

import pytest
import shapely

from airflow_gpkg_quality.errors import UsageError
from tests.builder import build, edit, square

GB = [400000, 100000, 600000, 300000]
CASES = {
    "ToBeReadable": ({}, []),
    "ToBePresent": ({}, [40, 50]),
    "ToBeValid": ({}, [30]),
    "ToBeWithinExtent": ({"extent": GB}, [70]),
    "ToBeOfType": ({"geometry_type": "polygon"}, [90]),
    "ToHaveDimensions": ({"dimensions": "xy"}, [100]),
    "ToHavePrecision": ({"decimals": 3}, [80]),
    "ToBeUnique": ({}, [20, 60]),
}


@pytest.mark.parametrize("column", ["geometry", "wkb"])
def test_each_finds_its_rows_after_a_round_trip_and_none_passes_an_unreadable_blob(gpkg, damaged, column):
    import great_expectations as gx

    made = [getattr(gpkg, f"ExpectColumnGeometries{n}")(column=column, **k) for n, (k, _) in CASES.items()]
    batch = gpkg.load_batch(damaged)
    suite = gx.ExpectationSuite(**json.loads(json.dumps(gx.ExpectationSuite("all", made).to_json_dict())))
    assert suite.expectations == made
    results = batch.validate(suite, result_format="COMPLETE")
    found = {one.expectation_config.type: one.result["unexpected_index_list"] for one in results.results}
    assert found == {
        one.expectation_type: [*fids, 110] for one, (_, fids) in zip(made, CASES.values(), strict=True)
    }
    assert gpkg.business_ids(results, batch, "ID") == list(range(1020, 1120, 10))
    assert "Self-intersection at (451005, 200005)" in json.dumps(results.to_json_dict())


def test_mostly_is_a_share_of_the_geometries_that_are_there(gpkg, damaged):
    batch = gpkg.load_batch(damaged)
    valid = gpkg.ExpectColumnGeometriesToBeValid
    assert batch.validate(valid(column="geometry", mostly=0.8)).success
    assert not batch.validate(valid(column="geometry", mostly=0.81)).success


@pytest.mark.parametrize(
    ("name", "kwargs", "words"),
    [
        (
            "ExpectColumnGeometriesToBeWithinExtent",
            {"column": "g", "extent": [5, 5, 1, 1]},
            "minimum is above",
        ),
        ("ExpectColumnGeometriesToBeWithinExtent", {"column": "g"}, "required"),
        ("ExpectColumnGeometriesToBeOfType", {"column": "g", "geometry_type": "Poligon"}, "'Polygon'"),
        ("ExpectTableCrsToBe", {"crs": "EPSG:1"}, "not a CRS"),
        ("ExpectTableTopologyCountToBeBetween", {"rule": "overlap"}, "'overlaps'"),
    ],
)
def test_bad_arguments_are_refused(gpkg, name, kwargs, words):
    with pytest.raises(ValueError, match=words):
        getattr(gpkg, name)(**kwargs)


def test_a_users_own_geodataframe_is_judged_by_its_present_crs_and_shapes(gpkg, path):
    build(path, [square(0), square(0.5), square(5)], fids=[5, 6, 7], columns={"id TEXT": ["a", "b", "c"]})
    batch = gpkg.load_batch(path)
    assert batch.validate(gpkg.ExpectTableCrsToBe(crs=27700)).success
    overlaps = batch.validate(gpkg.ExpectTableTopologyCountToBeBetween(rule="overlaps"))
    assert (overlaps.success, overlaps.result["observed_value"]) == (False, 1)
    assert gpkg.business_ids(overlaps, batch, "id") == ["a", "b"]
    assert batch.validate(gpkg.ExpectTableTopologyCountToBeBetween(rule="overlaps", tolerance_m=6)).success
    moved = batch.data_asset.batch_definitions[0].get_batch({"dataframe": gpkg.read_layer(path).to_crs(4326)})
    crs = moved.validate(gpkg.ExpectTableCrsToBe(crs="EPSG:27700"))
    assert (crs.success, crs.result["observed_value"]) == (False, "EPSG:4326")
    assert moved.validate(
        gpkg.ExpectColumnGeometriesToBeWithinExtent(column="geometry", extent=[-9, 49, 2, 61])
    ).success


def test_overlaps_cannot_be_expected_of_lines(gpkg, path):
    build(path, ["LINESTRING (0 0, 9 0)"], geometry_type="LINESTRING")
    result = gpkg.load_batch(path).validate(gpkg.ExpectTableTopologyCountToBeBetween(rule="overlaps"))
    assert not result.success
    assert "there are only lines" in str(result.exception_info)


def test_a_frame_has_fids_exact_integers_and_wkb(gpkg, damaged):
    frame = gpkg.read_layer(damaged, where="fid < 50")
    assert (list(frame.index), frame.index.name) == ([10, 20, 30, 40], None)
    assert frame["big"].dropna().tolist() == [2**53, 2**53 + 1, 7]
    assert shapely.from_wkb(frame["wkb"][10]) == frame.geometry[10] == square(0)
    assert frame.crs.to_epsg() == 27700
    assert list(gpkg.read_layer(damaged, "PARCELS", columns=["ID"])) == ["id"]
    with pytest.raises(UsageError, match="did you mean 'uprn'"):
        gpkg.read_layer(damaged, columns=["uprm"])
    with pytest.raises(UsageError, match="did you mean 'parcels'"):
        gpkg.read_layer(damaged, "parcel")


def test_values_of_the_wrong_type_are_not_coerced(gpkg, path):
    import great_expectations.expectations as gxe

    build(
        path,
        4,
        columns={"n INTEGER": [1, "12abc", b"12", b"\xff"], "day DATE": ["2020-01-01", "soon", None, 5]},
    )
    batch = gpkg.load_batch(path)
    digits = batch.validate(gxe.ExpectColumnValuesToMatchRegex(column="n", regex=r"^\d+$"))
    assert digits.result["partial_unexpected_index_list"] == [2, 3, 4]
    assert batch.data.dataframe["day"].tolist()[1:] == ["soon", None, 5]
    between = batch.validate(gxe.ExpectColumnValuesToBeBetween(column="n", min_value=0))
    with pytest.raises(UsageError, match="because it raised"):
        gpkg.business_ids(between, batch, "n")


def test_a_curve_keeps_its_type_unless_it_is_linearised(gpkg, path):
    build(path, 1, geometry_type="GEOMETRY", index=False)
    arc = b"GP\0\1" + struct.pack("<iBII6d", 27700, 1, 8, 3, 0, 0, 1, 1, 2, 0)
    edit(path, "UPDATE parcels SET geom = ?", arc)
    lines = gpkg.ExpectColumnGeometriesToBeOfType(column="geometry", geometry_type="LineString")
    assert not gpkg.load_batch(path).validate(lines).success
    assert gpkg.load_batch(path, linearise=True).validate(lines).success


def test_a_part_of_the_ids_is_not_passed_off_as_all(gpkg, path):
    batch = gpkg.load_batch(build(path, 30, columns={"id INTEGER": range(30)}))
    result = batch.validate(gpkg.ExpectColumnGeometriesToBeOfType(column="geometry", geometry_type="Point"))
    with pytest.raises(UsageError, match="COMPLETE"):
        gpkg.business_ids(result, batch, "id")
    assert gpkg.business_ids(result, batch, "id", partial=True) == list(range(20))


def test_batches_of_one_context_keep_their_own_rows(gpkg, damaged):
    from airflow_gpkg_quality.gx.workflow import open_context

    context, valid = open_context(), gpkg.ExpectColumnGeometriesToBeValid(column="geometry")
    batches = [gpkg.load_batch(damaged, context=context, where=f"fid < {end}") for end in (40, 30, 0)]
    found = [gpkg.business_ids(batch.validate(valid), batch, "id") for batch in batches]
    assert found == [[1030], [], []]


def test_ids_come_from_a_checkpoint_and_an_extent_from_total_bounds(gpkg, path):
    import great_expectations as gx

    from airflow_gpkg_quality.gx.workflow import open_context

    frame = gpkg.read_layer(build(path, 3, columns={"id TEXT": "abc"}))
    inside = gpkg.ExpectColumnGeometriesToBeWithinExtent(column="geometry", extent=frame[:2].total_bounds)
    checkpoint = gpkg.add_checkpoint(open_context(), gx.ExpectationSuite("s", [inside]))
    assert gpkg.business_ids(checkpoint.run({"dataframe": frame}), frame, "id") == ["c"]
