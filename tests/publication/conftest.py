import pytest

from airflow_gpkg_quality.publication import Destination
from tests.builder import build
from tests.publication.deliveries import judged


@pytest.fixture
def deliver(tmp_path):
    """A real GeoPackage of `count` parcels, judged by the run of day `count`."""
    (tmp_path / "inbox").mkdir()
    return lambda count: judged(build(tmp_path / "inbox" / f"{count}.gpkg", count), count)


@pytest.fixture
def destination(store):
    return Destination(f"{store}/out é ?#/parcels.gpkg")


@pytest.fixture
def local(tmp_path):
    return Destination(tmp_path / "out" / "parcels.gpkg")
