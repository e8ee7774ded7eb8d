import os
import pickle

import pytest
from hypothesis import HealthCheck, settings

from airflow_gpkg_quality import workers
from airflow_gpkg_quality.storage import resolve_urls_with

pytest_plugins = [
    "tests.airflow_harness",
    "tests.gates",
    "tests.browser",
    "tests.firefox",
    "tests.s3",
    "tests.gcs",
]

os.environ["AWS_EC2_METADATA_DISABLED"] = "true"
os.environ["GX_ANALYTICS_ENABLED"] = "false"

settings.register_profile("seeded", derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))
settings.load_profile("seeded")

# The marker that a test gets for using one of these fixtures, or for naming one in a parameter.
MARKERS = {
    "airflow": {"airflow_process"},
    "browser": {"chromium", "firefox"},
    "services": {"moto", "ceph", "watched_s3", "gcs"},
}


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        parameters = item.callspec.params.values() if hasattr(item, "callspec") else ()
        used = {*item.fixturenames, *(value for value in parameters if isinstance(value, str))}
        for marker, fixtures in MARKERS.items():
            if used & fixtures:
                item.add_marker(marker)


@pytest.fixture(autouse=True, scope="session")
def _work_dir_outside_home(tmp_path_factory):
    os.environ["XDG_STATE_HOME"] = str(tmp_path_factory.mktemp("state"))


@pytest.fixture(autouse=True)
def _urls_outside_airflow():
    """An operator that ran in this process leaves URLs resolving through Airflow's connections."""
    resolve_urls_with(None)


@pytest.fixture(scope="module")
def unforked():
    """Run jobs in this process. For modules that check many tiny files, where forking is most of the cost."""

    def stream_jobs(jobs, *_settings):
        for index, job in enumerate(jobs):
            try:
                result = job.run()
            except Exception as error:
                result = error
            yield index, pickle.loads(pickle.dumps(result))

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(workers.jobs, "_stream_jobs", stream_jobs)
        yield


@pytest.fixture
def path(tmp_path):
    """Where a test builds its file."""
    return tmp_path / "parcels.gpkg"
