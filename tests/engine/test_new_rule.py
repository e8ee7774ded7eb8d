"""A rule that the engine has never heard of gets its level and its waivers from what it says of itself."""

from dataclasses import replace

import numpy as np
import pytest
import shapely

from airflow_gpkg_quality.contract.loading import load_contract
from airflow_gpkg_quality.drafting.waiver_files import add_to_file
from airflow_gpkg_quality.drafting.waivers import draft_waivers
from airflow_gpkg_quality.engine.request import Request
from airflow_gpkg_quality.engine.run import check_package
from airflow_gpkg_quality.geopackage.package import open_package
from airflow_gpkg_quality.rules.base import RowRule, Tally
from airflow_gpkg_quality.rules.registry import RULES
from airflow_gpkg_quality.storage import locate
from tests.builder import build, square


class Small(RowRule):
    id = "house.small"
    level = "geometry"
    expectation = "No feature is large"

    def measure(self, batch):
        large = np.flatnonzero(shapely.area(batch.geometries.shapes) > 150)
        return Tally(len(batch), batch.findings(large, "it is large"))


def delivery(path, size, fids=(1, 2)):
    return locate(build(path, [square(0), square(5, size)], columns={"id TEXT": ["a", "b"]}, fids=fids))


@pytest.fixture(scope="module")
def waived(tmp_path_factory):
    folder = tmp_path_factory.mktemp("waived")
    terms = folder / "contract.yaml"
    terms.write_text("name: p\nlayers:\n  parcels: {id_column: id}\n")
    request = Request(load_contract(terms), rules=lambda contract: (*RULES, Small))
    draft = draft_waivers(delivery(folder / "a.gpkg", 20), request, "As built")
    assert draft.counts == {"house.small parcels": 1}
    add_to_file(locate(folder / "waivers.yaml"), draft.text)
    terms.write_text(f"{terms.read_text()}waivers: waivers.yaml\n")
    return replace(request, contract=load_contract(terms))


def record_of(source, request):
    with open_package(source) as package:
        return check_package(package, source, request).record("house.small")


def test_its_waiver_holds_while_only_the_fid_changes(tmp_path, waived):
    record = record_of(delivery(tmp_path / "b.gpkg", 20, fids=(7, 8)), waived)
    assert (record.level, record.status, record.waived) == ("geometry", "passed", 1)


def test_its_waiver_lapses_when_the_feature_is_replaced(tmp_path, waived):
    record = record_of(delivery(tmp_path / "b.gpkg", 30), waived)
    assert (record.status, record.waived) == ("failed", 0)
    assert "its shape has changed" in record.details["waiver_notes"][0]


def test_an_unknown_level_is_refused():
    with pytest.raises(TypeError, match="must be one of file, layer"):
        type("Lost", (Small,), {"level": "house"})
