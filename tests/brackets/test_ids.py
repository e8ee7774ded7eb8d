import pytest

from airflow_gpkg_quality.api import make_request
from airflow_gpkg_quality.brackets.blame import Allowance, blame
from airflow_gpkg_quality.brackets.measurement import Measurement, measuring, topology_contract
from airflow_gpkg_quality.contract.loading import load_contract
from airflow_gpkg_quality.contract.model import no_contract
from airflow_gpkg_quality.errors import UsageError
from airflow_gpkg_quality.storage import locate
from tests.builder import build, contract


def measure(path, columns, layer="parcels"):
    terms = topology_contract(no_contract(), "parcels", called=layer, keeps_ids="ref")
    source = locate(build(path, len(*columns.values()), layer=layer, columns=columns))
    with measuring(source, make_request(terms, levels=["topology"]), "parcels", True) as (measurement, _):
        measurement.save(stored := locate(path.with_suffix(".gz")))
    return Measurement.load(stored)


@pytest.mark.parametrize(
    ("columns", "layer", "message"),
    [
        ({"ref REAL": [3, 1, 2, 2, 9]}, "parcels", None),
        ({"ref INTEGER": [1, 2, 3]}, "plots", None),
        ({"ref INTEGER": [1, None, 4]}, "parcels", "step tidy lost 2 of 3 ids: 2, 3"),
        ({"other INTEGER": [1, 2, 3]}, "parcels", "column 'ref' is missing"),
    ],
)
def test_a_step_that_keeps_every_id_may_add_and_split_but_not_lose(tmp_path, columns, layer, message):
    before = measure(tmp_path / "a.gpkg", {"ref INTEGER": [1, 2, 3]})
    report = blame("tidy", before, measure(tmp_path / "b.gpkg", columns, layer), Allowance())
    assert before.report.passed and report.passed == (message is None)
    assert (message or "lost 0 of 3") in report.record("step.keeps_ids").message


def test_keeping_ids_needs_an_id_column():
    with pytest.raises(UsageError, match="needs an id_column"):
        topology_contract(load_contract(contract(**{"class": "partition"})), keeps_ids=True)
