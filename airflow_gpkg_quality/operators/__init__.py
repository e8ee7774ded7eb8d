"""Airflow operators. Each is imported when it is asked for, and none loads the core before it runs."""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from airflow_gpkg_quality.operators.approval import GpkgApprovalOperator as GpkgApprovalOperator
    from airflow_gpkg_quality.operators.assets import published_asset as published_asset
    from airflow_gpkg_quality.operators.checkpoint import GpkgCheckpointOperator as GpkgCheckpointOperator
    from airflow_gpkg_quality.operators.checks import GpkgColumnCheckOperator as GpkgColumnCheckOperator
    from airflow_gpkg_quality.operators.checks import GpkgDriftCheckOperator as GpkgDriftCheckOperator
    from airflow_gpkg_quality.operators.checks import GpkgFileCheckOperator as GpkgFileCheckOperator
    from airflow_gpkg_quality.operators.checks import GpkgGeometryCheckOperator as GpkgGeometryCheckOperator
    from airflow_gpkg_quality.operators.checks import GpkgLayerCheckOperator as GpkgLayerCheckOperator
    from airflow_gpkg_quality.operators.checks import GpkgTopologyCheckOperator as GpkgTopologyCheckOperator
    from airflow_gpkg_quality.operators.gate import GpkgGateBranchOperator as GpkgGateBranchOperator
    from airflow_gpkg_quality.operators.gate import GpkgScanOperator as GpkgScanOperator
    from airflow_gpkg_quality.operators.gate import GpkgVerdictOperator as GpkgVerdictOperator
    from airflow_gpkg_quality.operators.listing import published_files as published_files
    from airflow_gpkg_quality.operators.publish import GpkgPublishOperator as GpkgPublishOperator
    from airflow_gpkg_quality.operators.rollback import GpkgRollbackOperator as GpkgRollbackOperator
    from airflow_gpkg_quality.operators.steps import GpkgClipOperator as GpkgClipOperator
    from airflow_gpkg_quality.operators.steps import GpkgDissolveOperator as GpkgDissolveOperator
    from airflow_gpkg_quality.operators.steps import GpkgRepairOperator as GpkgRepairOperator
    from airflow_gpkg_quality.operators.steps import GpkgSimplifyOperator as GpkgSimplifyOperator
    from airflow_gpkg_quality.operators.summary import GpkgSummaryOperator as GpkgSummaryOperator

# The provider's list of operator modules is read from here too.
MODULES = {
    "GpkgFileCheckOperator": "checks",
    "GpkgLayerCheckOperator": "checks",
    "GpkgColumnCheckOperator": "checks",
    "GpkgGeometryCheckOperator": "checks",
    "GpkgTopologyCheckOperator": "checks",
    "GpkgDriftCheckOperator": "checks",
    "GpkgScanOperator": "gate",
    "GpkgGateBranchOperator": "gate",
    "GpkgVerdictOperator": "gate",
    "GpkgApprovalOperator": "approval",
    "GpkgPublishOperator": "publish",
    "GpkgRollbackOperator": "rollback",
    "GpkgSummaryOperator": "summary",
    "GpkgCheckpointOperator": "checkpoint",
    "GpkgClipOperator": "steps",
    "GpkgDissolveOperator": "steps",
    "GpkgRepairOperator": "steps",
    "GpkgSimplifyOperator": "steps",
    "published_asset": "assets",
    "published_files": "listing",
}
__all__ = list(MODULES)


def __getattr__(name: str) -> Any:
    if name in MODULES:
        return getattr(import_module(f"{__name__}.{MODULES[name]}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
