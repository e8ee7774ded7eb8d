"""Each night, check every row of every published file, and that it still matches its manifest."""

import os

from airflow.sdk import DAG, task, task_group

from airflow_gpkg_quality.operators import GpkgSummaryOperator, published_files
from airflow_gpkg_quality.task_groups import quality_gate

DATA = os.environ.get("GPKG_QUALITY_DATA", os.path.expanduser("~/gpkg-quality-data"))
CONTRACTS = {"districts.gpkg": "contracts/districts.yaml"}

with DAG("nightly", schedule="0 2 * * *", max_active_runs=1, doc_md=__doc__, tags=["geopackage"]):

    @task
    def list_published():
        return [
            {"path": path, "contract": CONTRACTS.get(os.path.basename(path), "contracts/parcels.yaml")}
            for path in published_files(f"{DATA}/published")
        ]

    @task_group
    def validate(path, contract):
        quality_gate(path=path, contract=contract, verify=True, level_tasks=False)

    validate.expand_kwargs(list_published()) >> GpkgSummaryOperator(task_id="integrity_summary")
