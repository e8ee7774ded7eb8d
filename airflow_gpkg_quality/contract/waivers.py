"""Findings that are known and accepted."""

from airflow_gpkg_quality.contract.setting import Section


class WaiverLayerKeys(Section):
    """The keys of a layer."""


class WaiverKeys(Section):
    """The keys at the top of a contract."""
