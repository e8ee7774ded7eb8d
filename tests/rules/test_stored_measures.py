import pytest
import shapely

from airflow_gpkg_quality import check
from airflow_gpkg_quality.contract.loading import load_contract
from airflow_gpkg_quality.errors import ContractError
from tests.builder import build, contract, square

pytestmark = pytest.mark.usefixtures("unforked")
# 1113.2 m by 1105.7 m, on the equator.
DEGREES = {"srs_id": 4326}, shapely.box(0, 0, 0.01, 0.01)
SQUARE = {}, square(0)
POINT = {"geometry_type": "POINT", "z": 1}, "POINT Z (450000 200000 70)"


@pytest.mark.parametrize(
    ("layer", "equals", "values", "fids"),
    [
        (SQUARE, "area", [100, 100.9, 101.1, None, "100", "n/a", float("inf")], (3, 6, 7)),
        (SQUARE, {"value": "area", "unit": "ha", "tolerance": ["1%", 0.005]}, [0.01, 0.014, 100], (3,)),
        (SQUARE, {"value": "length", "tolerance": 0}, [40, 40.001], (2,)),
        (SQUARE, "x", [450_005, 450_000], (2,)),
        (DEGREES, {"value": "area", "tolerance": "0.01%"}, [1_230_907, 0.0001], (2,)),
        (DEGREES, {"value": "area", "unit": "crs"}, [1_230_907, 0.0001], (1,)),
        (DEGREES, "y", [0.005001, 0.0051], (2,)),
        (POINT, "y", [200_000.4, 450_000], (2,)),
        (POINT, "z", [70.5, 0, "n/a"], (2, 3)),
        (POINT, {"value": "y", "crs": 4326, "tolerance": 0.001}, [51.6966, -1.278], (2,)),
    ],
)
def test_a_stored_measure_must_agree(path, layer, equals, values, fids):
    options, shape = layer
    build(path, [shape] * len(values) + [None], columns={"v": [*values, 1]}, **options)
    record = check(path, contract(columns={"v": {"equals": equals}})).record("column.equals")
    assert (record.fids, record.checked) == (fids, len(values) - values.count(None))


@pytest.mark.parametrize(
    ("options", "problem"),
    [
        ({"value": "x", "tolerance": "1%"}, "an amount and not a share"),
        ({"value": "area", "unit": "km"}, "no unit of area"),
        ({"value": "area", "tolerance": "-1"}, "not a tolerance"),
        ({"value": "area", "crs": 4326}, "goes with x or y"),
    ],
)
def test_options_must_fit_the_measure(options, problem):
    with pytest.raises(ContractError, match=problem):
        load_contract(contract(columns={"v": {"equals": options}}))
