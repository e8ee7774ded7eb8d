from pathlib import Path

import jsonschema
import pytest
import yaml

from airflow_gpkg_quality.contract.schema import contract_schema

ROOT = Path(__file__).parents[2]
EXAMPLES = sorted(
    [*ROOT.glob("dags/**/*.yaml"), *ROOT.glob("fixtures/**/*.yaml"), *ROOT.glob("benchmarks/*.yaml")]
)
VALIDATOR = jsonschema.Draft202012Validator(contract_schema())


@pytest.mark.parametrize("example", EXAMPLES, ids=lambda path: path.name)
def test_the_example_contracts_fit_the_schema(example):
    assert not list(VALIDATOR.iter_errors(yaml.safe_load(example.read_text())))


@pytest.mark.parametrize(
    "layer",
    [{"csr": 27700}, {"crs": {"severty": "error"}}, {"columns": {"id": {"uniqe": True}}}, {"columns": 3}],
)
def test_an_editor_sees_a_wrong_key(layer):
    assert not VALIDATOR.is_valid({"name": "parcels", "layers": {"parcels": layer}})


@pytest.mark.parametrize(
    "layer",
    [
        {"waivers": "waivers.yaml"},
        {"waivers": ["waivers.yaml", {"rule": "column.range", "id": 7, "value": 0.4, "reason": "Known"}]},
        {"relations": {"a": {"within": "zones", "key": "code"}, "b": {"avoids": "zones", "key": ["x", "y"]}}},
        {"expectations": {"type": "expect_column_to_exist"}},
    ],
)
def test_an_editor_accepts_the_short_forms(layer):
    assert VALIDATOR.is_valid({"layers": {"parcels": layer}})
