"""Stop a bad GeoPackage from being published.

Airflow imports this module while it discovers providers, so it loads nothing until asked.
"""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from airflow_gpkg_quality.api import check, publish

__version__ = "0.1.0"
__all__ = ["__version__", "check", "publish"]


def __getattr__(name: str) -> Any:
    if name in __all__:
        return getattr(import_module("airflow_gpkg_quality.api"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
