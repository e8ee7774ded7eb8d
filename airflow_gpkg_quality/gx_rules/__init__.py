"""The extension behind a layer's `expectations`.

It stands beside `gx` because importing that imports Great Expectations, which loading a contract must not.
"""

from airflow_gpkg_quality.contract.extensions import Extension
from airflow_gpkg_quality.gx_rules.rule import Expectation
from airflow_gpkg_quality.gx_rules.settings import ExpectationEntries, ExpectationEntry


def _prepare(entries: tuple[ExpectationEntry, ...], layer: str) -> tuple[ExpectationEntry, ...]:
    from airflow_gpkg_quality.gx_rules.loading import load_expectations

    return load_expectations(entries)


EXTENSION = Extension(ExpectationEntries, [Expectation], default=(), prepare=_prepare)
