"""Publish conservation areas if they pass the rules that their stewards keep in `contracts/expect.csv`.

An edit to that file takes effect on the next run. Each run's results are in `log/expectation/`.
"""

import os

from airflow.sdk import DAG

from airflow_gpkg_quality.task_groups import quality_gate

DATA = os.environ.get("GPKG_QUALITY_DATA", os.path.expanduser("~/gpkg-quality-data"))

with DAG("spreadsheet_rules", schedule="0 5 * * *", max_active_runs=1, doc_md=__doc__, tags=["geopackage"]):
    quality_gate(
        path=f"{DATA}/inbox/conservation-area.gpkg",
        contract="contracts/conservation_areas.yaml",
        variables={"data": DATA},
        destination=f"{DATA}/published/conservation-area.gpkg",
    )
