"""A delivery, a destination and a DAG with a gate between them, for tests that run Airflow."""

import json

import pytest

from fixtures.parcels import CONTRACT, write_parcels


class GateSetup:
    """`body` sees `path`, `contract`, `out`, and `gate`, which holds all three as arguments."""

    def __init__(self, airflow, folder):
        self.airflow, self.folder = airflow, folder
        self.path, self.out = folder / "inbox" / "delivery.gpkg", folder / "out" / "parcels.gpkg"

    def dag(self, body="quality_gate(**gate, level_tasks=False)", dag_options="{}", **values):
        places = {"path": str(self.path), "contract": str(CONTRACT)}
        places["gate"] = places | {"destination": str(self.out)}
        return self.airflow.dag(body, dag_options, **(places | {"out": self.out} | values))

    def deliver(self, count, total=400):
        return write_parcels(self.path, count, total=max(total, count))

    def publish(self, count=400):
        """Put a file in place without Airflow, and return its bytes."""
        from airflow_gpkg_quality import publish

        assert publish(self.deliver(count), self.out, CONTRACT).publication.status == "published"
        return self.out.read_bytes()

    def manifest(self):
        return json.loads(self.out.with_suffix(".manifest.json").read_text())


@pytest.fixture
def site(airflow, tmp_path):
    return GateSetup(airflow, tmp_path)


def outcomes(history, dataset):
    from airflow_gpkg_quality.history import History

    return [run.outcome for run in History(history).read(dataset).runs]
