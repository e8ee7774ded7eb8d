"""The entry in the registry for a layer's `relations`."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from airflow_gpkg_quality.rules.base import Rule, Target


class NamedRelations(Rule):
    """Each feature lies within, along or clear of the features of another layer, as the contract says."""

    id = "relation.NAME"
    level = "topology"

    @classmethod
    def plan(cls, target: Target) -> Iterator[Any]:
        for name, setting in target.layer_contract.relations.items():
            # These load shapely, which a contract without relations need not wait for.
            from airflow_gpkg_quality.rules.relations import coincidence, containment, placement

            kind = {
                "covered_by": coincidence.CoveredBy,
                "covers": coincidence.Covers,
                "inside": containment.Inside,
                "contains": containment.Contains,
            }.get(setting.relation, coincidence.Meetings if setting.allow else placement.Placement)
            yield kind(target, name, setting)
