"""A step is blamed for the rules between layers that it breaks."""

import pytest

from airflow_gpkg_quality.api import make_request
from airflow_gpkg_quality.brackets.blame import Allowance, blame
from airflow_gpkg_quality.brackets.measurement import measuring, topology_contract
from airflow_gpkg_quality.contract.loading import load_contract
from airflow_gpkg_quality.storage import locate
from tests.builder import contract
from tests.rules.relations.test_spatial import WEST, add, plot

pytestmark = pytest.mark.usefixtures("unforked")
PARCELS = [plot(-20), plot(100), plot(500)]


@pytest.fixture
def measure(tmp_path):
    def measure(terms, zone, called=None):
        path = add(tmp_path / f"{len(list(tmp_path.iterdir()))}.gpkg", PARCELS, "parcels")
        add(path, [zone], called or "zones")
        chosen = topology_contract(load_contract(terms), "zones", called=called)
        with measuring(locate(path), make_request(chosen, levels=["topology"]), "parcels") as (measured, _):
            return measured

    return measure


@pytest.mark.parametrize("relation", ["within", "covered_by"])
def test_a_step_on_one_layer_answers_for_the_relations_of_another(measure, relation):
    terms = contract(relations={"zoned": {relation: "zones"}})
    before = measure(terms, WEST)
    assert blame("rename", before, measure(terms, WEST, "areas"), Allowance()).passed
    after = measure(terms, WEST - plot(-5) - plot(520))
    (record,) = blame("cut", before, after, Allowance()).blocking
    assert record.message.startswith("1 before step cut and 2 findings after: 1 new, 1 grown")
    assert blame("cut", before, after, Allowance({"relation.zoned": 2})).passed


def test_a_count_that_a_step_spoils(measure):
    terms = contract(counts={"all": {"inside": "zones", "expected": 3}})
    report = blame("cut", measure(terms, WEST), measure(terms, WEST - plot(500)), Allowance())
    assert [record.rule for record in report.blocking] == ["count.all"]


def test_a_relation_waits_for_its_layer_but_a_step_may_not_lose_it(tmp_path):
    rules = {"relations": {"zoned": {"within": "zones"}}, "class": "footprints"}
    terms = topology_contract(load_contract(contract(**rules)))
    request, path = make_request(terms, levels=["topology"]), add(tmp_path / "in.gpkg", PARCELS, "parcels")
    with measuring(locate(path), request, "parcels") as (without, _):
        assert without.report.passed and blame("tidy", without, without, Allowance()).passed
    with measuring(locate(add(path, [WEST])), request, "parcels") as (whole, _):
        assert not blame("drop", whole, without, Allowance()).passed
