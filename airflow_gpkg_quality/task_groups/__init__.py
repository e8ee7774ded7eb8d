"""Ready-made groups of tasks. Each is imported when it is asked for."""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from airflow_gpkg_quality.task_groups.bracket import topology_bracket as topology_bracket
    from airflow_gpkg_quality.task_groups.gate import quality_gate as quality_gate

_MODULES = {
    "quality_gate": "gate",
    "topology_bracket": "bracket",
}
__all__ = list(_MODULES)


def __getattr__(name: str) -> Any:
    if name in _MODULES:
        return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
