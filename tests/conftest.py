import os

import pytest
from hypothesis import HealthCheck, settings

pytest_plugins = ["tests.airflow_harness", "tests.gates", "tests.browser", "tests.s3"]

os.environ["AWS_EC2_METADATA_DISABLED"] = "true"
os.environ["GX_ANALYTICS_ENABLED"] = "false"

settings.register_profile("seeded", derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))
settings.load_profile("seeded")


@pytest.fixture(autouse=True, scope="session")
def _work_dir_outside_home(tmp_path_factory):
    os.environ["XDG_STATE_HOME"] = str(tmp_path_factory.mktemp("state"))


@pytest.fixture
def path(tmp_path):
    """Where a test builds its file."""
    return tmp_path / "parcels.gpkg"
