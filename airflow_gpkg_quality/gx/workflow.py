"""A layer in a Data Context: as a batch, or under a Checkpoint."""

from __future__ import annotations

import json
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import great_expectations as gx
import pandas as pd
from great_expectations.core import RunIdentifier
from great_expectations.data_context.types.base import ProgressBarsConfig
from great_expectations.exceptions.exceptions import GreatExpectationsError

from airflow_gpkg_quality.contract.extensions import SettingError
from airflow_gpkg_quality.errors import UsageError, suggest
from airflow_gpkg_quality.gx.building import build
from airflow_gpkg_quality.gx.frames import read_layer
from airflow_gpkg_quality.gx.results import escape_results, looks_like_html
from airflow_gpkg_quality.storage import Location

PROJECT_FILES = ("great_expectations.yml", "gx/great_expectations.yml")
_SOURCE = "geopackage"


def python_patterns() -> Any:
    """pandas 3 hands patterns to Arrow, whose `\\d` and `$` are not those of Python's `re`."""
    return pd.option_context("mode.string_storage", "python")


def open_context(project: str | None = None) -> Any:
    """The project in that folder, or else a context in memory. GX would create a project that is missing."""
    os.environ.setdefault("GX_ANALYTICS_ENABLED", "false")
    if project is None:
        context: Any = gx.get_context(mode="ephemeral")
        context.variables.progress_bars = ProgressBarsConfig(globally=False)
        return context
    for name in PROJECT_FILES:
        if (file := Path(project, name).absolute()).is_file():
            return gx.get_context(mode="file", context_root_dir=file.parent)
    raise UsageError(f"{project} is not a GX project: it has no {PROJECT_FILES[0]}")


def _batch_definition(context: Any, name: str) -> Any:
    sources = context.data_sources
    source = sources.get(_SOURCE) if _SOURCE in sources.all() else sources.add_pandas(_SOURCE)
    asset = source.get_asset(name) if name in source.get_asset_names() else source.add_dataframe_asset(name)
    if asset.batch_definitions:
        return asset.batch_definitions[0]
    return asset.add_batch_definition_whole_dataframe("whole layer")


def load_batch(
    path: Location,
    layer: str | None = None,
    *,
    context: Any = None,
    columns: Sequence[str] | None = None,
    where: str | None = None,
    linearise: bool = False,
) -> Any:
    """What `read_layer` gives, as a batch of `context` or of a new context in memory."""
    frame = read_layer(path, layer, columns=columns, where=where, linearise=linearise)
    context = context or open_context()
    escape_results(context)
    return _batch_definition(context, layer or "layer").get_batch({"dataframe": frame})


def add_checkpoint(context: Any, suite: Any, **options: Any) -> Any:
    """Store a suite, and a Checkpoint of the same name that runs it on a frame. `options` go to that."""
    _refuse_markup(suite)
    escape_results(context)
    suite = context.suites.add_or_update(suite)
    validation = gx.ValidationDefinition(
        name=suite.name, data=_batch_definition(context, suite.name), suite=suite
    )
    validations = [context.validation_definitions.add_or_update(validation)]
    return context.checkpoints.add_or_update(
        gx.Checkpoint(name=suite.name, validation_definitions=validations, **options)
    )


def stored_checkpoint(context: Any, name: str) -> Any:
    names = [key.to_tuple()[0] for key in context.checkpoint_store.list_keys()]
    if name not in names:
        raise UsageError(f"the GX project has no Checkpoint {name!r}; {suggest(name, names)}")
    try:
        return context.checkpoints.get(name)
    except (GreatExpectationsError, ValueError) as error:
        raise UsageError(f"the Checkpoint {name!r} cannot be loaded: {error}") from error


def run_checkpoint(
    context: Any, checkpoint: Any, frame: Any, run_name: str, parameters: dict[str, Any] | None = None
) -> Any:
    """GX's own `CheckpointResult`. Raises `UsageError` if a suite is empty, or GX dropped a part of it."""
    for validation in checkpoint.validation_definitions:
        _require_whole(context, validation.suite, parameters or {})
        _refuse_markup(validation.suite)
    escape_results(context)
    bars, context.variables.progress_bars = (
        context.variables.progress_bars,
        ProgressBarsConfig(globally=False),
    )
    try:
        with python_patterns():
            return checkpoint.run({"dataframe": frame}, parameters, RunIdentifier(run_name=run_name))
    except GreatExpectationsError as error:
        raise UsageError(f"the Checkpoint {checkpoint.name!r} cannot run: {error}") from error
    finally:
        context.variables.progress_bars = bars


def add_to_data_docs(context: Any, checkpoint_result: Any) -> list[str]:
    """Build the pages of these results and their suites on every site, and return the results' URLs."""
    results = list(checkpoint_result.run_results)
    context.build_data_docs(
        resource_identifiers=[*results, *(key.expectation_suite_identifier for key in results)]
    )
    sites = (site for key in results for site in context.get_docs_sites_urls(resource_identifier=key))
    return [site["site_url"] for site in sites if site["site_url"]]


def _refuse_markup(suite: Any) -> None:
    for expectation in suite.expectations:
        if looks_like_html(column := getattr(expectation, "column", "")):
            raise UsageError(f"Data Docs would take the column name {column!r} for HTML; rename the column")


def _require_whole(context: Any, suite: Any, parameters: dict[str, Any]) -> None:
    store = context.expectations_store
    key = store.get_key(name=suite.name, id=suite.id)
    stored = store.store_backend.get(key.to_tuple()) if store.has_key(key) else None
    for written in json.loads(stored)["expectations"] if isinstance(stored, str) else ():
        try:
            build(written["type"], written["kwargs"], {**suite.suite_parameters, **parameters})
        except SettingError as mistake:
            raise UsageError(f"in the suite {suite.name!r}, {mistake}") from None
    if not suite.expectations:
        raise UsageError(f"the suite {suite.name!r} has no expectations, so it would pass anything")
