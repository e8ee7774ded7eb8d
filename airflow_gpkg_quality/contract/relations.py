"""Rules that look beyond one layer."""

from airflow_gpkg_quality.contract.setting import Section


class RelationLayerKeys(Section):
    """The keys of a layer."""


class RelationKeys(Section):
    """The keys at the top of a contract."""
