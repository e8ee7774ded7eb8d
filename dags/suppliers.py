"""Many suppliers under one contract. Each has its own extent, baseline, history, override and Asset."""

import json
import os
from datetime import timedelta
from pathlib import Path

from airflow.sdk import DAG, task, task_group

from airflow_gpkg_quality.operators import GpkgSummaryOperator
from airflow_gpkg_quality.sensors import GpkgReadySensor
from airflow_gpkg_quality.task_groups import quality_gate

DATA = os.environ.get("GPKG_QUALITY_DATA", os.path.expanduser("~/gpkg-quality-data"))

with DAG("suppliers", schedule="*/5 * * * *", max_active_runs=1, doc_md=__doc__, tags=["geopackage"]):
    wait = GpkgReadySensor(
        task_id="wait",
        path=f"{DATA}/inbox/suppliers/*/*.gpkg",
        one_per_folder=True,
        deferrable=True,
        poke_interval=10,
        timeout=timedelta(minutes=4),
        soft_fail=True,
    )

    @task
    def plan(deliveries):
        extents = json.loads((Path(__file__).parent / "contracts" / "supplier_extents.json").read_text())
        by_supplier = {path.split("/")[-2]: path for path in deliveries}
        return [
            {
                "path": path,
                "destination": f"{DATA}/published/suppliers/{supplier}.gpkg",
                "variables": {"supplier": supplier, "extent": extents.get(supplier)},
            }
            for supplier, path in by_supplier.items()
        ]

    @task_group
    def supplier(path, destination, variables):
        quality_gate(
            path=path,
            contract="contracts/supplier.yaml",
            variables=variables,
            destination=destination,
            quarantine=f"{DATA}/quarantine",
            level_tasks=False,
        )

    supplier.expand_kwargs(plan(wait.output)) >> GpkgSummaryOperator(task_id="summary")
