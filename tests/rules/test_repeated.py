"""The same rule more than once on a column."""

import pytest

from airflow_gpkg_quality import check
from airflow_gpkg_quality.contract.loading import load_contract
from airflow_gpkg_quality.errors import ContractError
from tests.builder import build, contract

pytestmark = pytest.mark.usefixtures("unforked")
COLUMNS = {"kind TEXT": ["bridge", "bridge", "tunnel", "road"], "height REAL": [None, 90, None, None]}
BRIDGES, TUNNELS = {"where": "kind = 'bridge'"}, {"where": "kind = 'tunnel'", "severity": "warning"}


def records(path, **height):
    report = check(path, contract(columns={"height": height}))
    return {one.rule: one for one in report.results if one.rule.startswith(f"column.{next(iter(height))}")}


def test_each_has_its_own_record_whose_id_does_not_depend_on_the_order(path):
    build(path, 4, columns=COLUMNS)
    found = {id_: (one.fids, one.blocks) for id_, one in records(path, required=[BRIDGES, TUNNELS]).items()}
    assert sorted(found.values()) == [((1,), True), ((3,), False)]
    assert {
        id_: (one.fids, one.blocks) for id_, one in records(path, required=[TUNNELS, BRIDGES]).items()
    } == found


def test_rules_without_a_where_are_numbered(path):
    found = records(
        build(path, 4, columns=COLUMNS), range=[[0, 100], {"value": [0, 50], "severity": "warning"}]
    )
    assert {id_: one.fids for id_, one in found.items()} == {"column.range": (), "column.range-2": (2,)}


def test_a_mistake_in_one_of_them_is_placed():
    with pytest.raises(ContractError, match=r"height\.required\.1: unknown key 'were'"):
        load_contract(contract(columns={"height": {"required": [BRIDGES, {"were": "1"}]}}))
