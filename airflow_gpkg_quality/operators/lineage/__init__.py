"""What our operators tell OpenLineage. Its client is imported only when its provider asks them."""

from __future__ import annotations

from typing import Any


class GivesLineage:
    """The methods that Airflow's OpenLineage provider looks for."""

    def get_openlineage_facets_on_start(self) -> Any:
        return self._lineage(succeeded=False)

    def get_openlineage_facets_on_failure(self, task_instance: Any) -> Any:
        return self._lineage(succeeded=False)

    def get_openlineage_facets_on_complete(self, task_instance: Any) -> Any:
        return self._lineage(succeeded=True)

    def _lineage(self, *, succeeded: bool) -> Any:
        from airflow_gpkg_quality.operators.lineage.tasks import lineage_of

        return lineage_of(self, succeeded=succeeded)
