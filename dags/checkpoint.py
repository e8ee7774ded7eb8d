"""Run the parcels contract as a Great Expectations Checkpoint, and add the results to Data Docs.

The GX project is created in the data folder. For a project and a Checkpoint that you already have,
give the project's folder as `data_context` and the Checkpoint's name as `checkpoint`.
"""

import os
from pathlib import Path

from airflow.sdk import DAG

from airflow_gpkg_quality.operators import GpkgCheckpointOperator

DATA = os.environ.get("GPKG_QUALITY_DATA", os.path.expanduser("~/gpkg-quality-data"))
CONTRACT = Path(__file__).parent / "contracts" / "parcels.yaml"


# GX takes seconds to import, so only the task imports it.
def project():
    import great_expectations as gx

    return gx.get_context(mode="file", project_root_dir=DATA)


def parcels_checkpoint(context):
    from airflow_gpkg_quality.gx import add_checkpoint, contract_suite

    return add_checkpoint(context, contract_suite(CONTRACT, "parcels"))


with DAG("checkpoint", schedule="30 5 * * *", max_active_runs=1, doc_md=__doc__, tags=["geopackage"]):
    GpkgCheckpointOperator(
        task_id="validate",
        path=f"{DATA}/inbox/parcels.gpkg",
        layer="parcels",
        id_column="id",
        data_context=project,
        checkpoint=parcels_checkpoint,
    )
