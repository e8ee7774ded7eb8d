"""Clip, dissolve and simplify the parcels into districts. A step that breaks them is named.

Each run writes a new file. While the parcels stay the same it is `unchanged`, and no consumer is started.
"""

import os

from airflow.sdk import DAG, Param

from airflow_gpkg_quality.operators import GpkgClipOperator, GpkgDissolveOperator, GpkgSimplifyOperator
from airflow_gpkg_quality.task_groups import quality_gate, topology_bracket

DATA = os.environ.get("GPKG_QUALITY_DATA", os.path.expanduser("~/gpkg-quality-data"))
CONTRACT = "contracts/districts.yaml"

with DAG(
    "districts",
    schedule="30 6 * * *",
    max_active_runs=1,
    doc_md=__doc__,
    tags=["geopackage"],
    params={
        "method": Param("shared", enum=["shared", "feature"], description="Try feature, to see it blamed")
    },
):
    clip = GpkgClipOperator(
        task_id="clip",
        source=f"{DATA}/inbox/parcels_by_district.gpkg",
        target=f"{DATA}/staging/clipped.gpkg",
        box=(420_020, 120_020, 421_500, 121_500),
    )
    clipped = topology_bracket(clip, contract=CONTRACT)
    dissolve = GpkgDissolveOperator(
        task_id="dissolve",
        source=clipped.output,
        target=f"{DATA}/staging/dissolved.gpkg",
        by="district",
        aggregations={"area_m2": "sum", "parcels": ("count", "id")},
    )
    dissolved = topology_bracket(dissolve, contract=CONTRACT)
    simplify = GpkgSimplifyOperator(
        task_id="simplify",
        source=dissolved.output,
        target=f"{DATA}/staging/simplified.gpkg",
        tolerance_m=5,
        method="{{ params.method }}",
    )
    simplified = topology_bracket(simplify, contract=CONTRACT)
    quality_gate(path=simplified.output, contract=CONTRACT, destination=f"{DATA}/published/districts.gpkg")
