"""What Airflow reads, through an entry point, when it discovers providers."""

from typing import Any

from airflow_gpkg_quality import operators

_NAME = "GeoPackage quality"


def _listed(package: str, modules: set[str]) -> list[dict[str, Any]]:
    names = [f"airflow_gpkg_quality.{package}.{module}" for module in sorted(modules)]
    return [{"integration-name": _NAME, "python-modules": names}]


def get_provider_info() -> dict[str, Any]:
    with_operators = {module for name, module in operators.MODULES.items() if name.endswith("Operator")}
    return {
        "package-name": "airflow-provider-gpkg-quality",
        "name": _NAME,
        "description": "Stops a bad GeoPackage from being published.",
        "integrations": [{"integration-name": _NAME, "tags": ["software"]}],
        "operators": _listed("operators", with_operators),
        "sensors": _listed("sensors", {"published", "ready"}),
        "extra-links": ["airflow_gpkg_quality.plugins.link.GpkgReportLink"],
        "triggers": _listed("triggers", {"waiting"}),
    }
