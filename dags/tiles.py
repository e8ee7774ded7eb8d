"""A consumer with a schedule of its own: each morning, wait for parcels that are fresh and intact."""

import os
from datetime import timedelta

from airflow.sdk import DAG, task

from airflow_gpkg_quality.sensors import GpkgPublishedSensor

DATA = os.environ.get("GPKG_QUALITY_DATA", os.path.expanduser("~/gpkg-quality-data"))

with DAG("tiles", schedule="0 7 * * *", doc_md=__doc__, tags=["geopackage"]):
    wait = GpkgPublishedSensor(
        task_id="wait",
        destination=f"{DATA}/published/parcels.gpkg",
        max_age=timedelta(hours=12),
        full_only=True,
        deferrable=True,
        timeout=timedelta(hours=3),
    )

    @task
    def build(published):
        print(f"Building tiles from {published['destination']}, which has the hash {published['sha256']}")

    build(wait.output)
