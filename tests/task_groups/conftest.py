import pytest

from tests.gates import Site


@pytest.fixture
def site(airflow, tmp_path):
    return Site(airflow, tmp_path)
