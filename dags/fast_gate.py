"""Publish each delivery as soon as a sample of it passes, and start a consumer.

A sample can miss a rare fault. The nightly run checks every row of what was published.
"""

import os
from datetime import timedelta

from airflow.sdk import DAG, task

from airflow_gpkg_quality.operators import published_asset
from airflow_gpkg_quality.sensors import GpkgReadySensor
from airflow_gpkg_quality.task_groups import quality_gate

DATA = os.environ.get("GPKG_QUALITY_DATA", os.path.expanduser("~/gpkg-quality-data"))
PUBLISHED = f"{DATA}/published/live_parcels.gpkg"

with DAG("fast_gate", schedule="*/5 * * * *", max_active_runs=1, doc_md=__doc__, tags=["geopackage"]):
    wait = GpkgReadySensor(
        task_id="wait",
        path=f"{DATA}/inbox/live_parcels.gpkg",
        deferrable=True,
        poke_interval=10,
        timeout=timedelta(minutes=4),
        soft_fail=True,
    )
    quality_gate(
        path=wait.output,
        contract="contracts/parcels.yaml",
        destination=PUBLISHED,
        sample=1000,
        publish_sampled=True,
        level_tasks=False,
    )

with DAG("parcels_consumer", schedule=published_asset(PUBLISHED), tags=["geopackage"]):

    @task
    def load(triggering_asset_events=None):
        for event in triggering_asset_events[published_asset(PUBLISHED)]:
            print(f"Loading {event.extra['destination']}, which has the hash {event.extra['sha256']}")

    load()
