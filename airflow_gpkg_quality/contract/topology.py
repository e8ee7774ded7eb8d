"""What a contract can say about topology."""

from airflow_gpkg_quality.contract.setting import Section


class TopologyLayerKeys(Section):
    """The keys of a layer."""


class TopologyKeys(Section):
    """The keys at the top of a contract."""
