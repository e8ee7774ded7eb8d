"""How far a delivery may differ from the published one."""

from airflow_gpkg_quality.contract.setting import Section


class DriftLayerKeys(Section):
    """The keys of a layer."""


class DriftKeys(Section):
    """The keys at the top of a contract."""
