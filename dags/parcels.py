"""Each morning, publish the parcels in the inbox if they pass their contract."""

import os

from airflow.sdk import DAG

from airflow_gpkg_quality.task_groups import quality_gate

DATA = os.environ.get("GPKG_QUALITY_DATA", os.path.expanduser("~/gpkg-quality-data"))

with DAG("parcels", schedule="0 6 * * *", max_active_runs=1, doc_md=__doc__, tags=["geopackage"]):
    quality_gate(
        path=f"{DATA}/inbox/parcels.gpkg",
        contract="contracts/parcels.yaml",
        destination=f"{DATA}/published/parcels.gpkg",
        quarantine=f"{DATA}/quarantine",
    )
