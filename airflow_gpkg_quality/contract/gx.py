"""The Great Expectations that a contract asks for."""

from airflow_gpkg_quality.contract.setting import Section


class GxLayerKeys(Section):
    """The keys of a layer."""


class GxKeys(Section):
    """The keys at the top of a contract."""
