"""Trigger this by hand to put a dataset's previous file back."""

import os

from airflow.sdk import DAG, Param

from airflow_gpkg_quality.operators import GpkgRollbackOperator

DATA = os.environ.get("GPKG_QUALITY_DATA", os.path.expanduser("~/gpkg-quality-data"))

with DAG(
    "rollback",
    params={
        "dataset": Param(
            "parcels", type="string", description="Its name in reports, or its path under published/."
        ),
        "reason": Param(None, type=["null", "string"]),
        "to": Param(None, type=["null", "string"], description="The start of a kept version's hash."),
    },
    doc_md=__doc__,
    tags=["geopackage"],
):
    GpkgRollbackOperator(
        task_id="rollback",
        folder=f"{DATA}/published",
        dataset="{{ params.dataset }}",
        to="{{ params.to or '' }}",
        reason="{{ params.reason or '' }}",
    )
