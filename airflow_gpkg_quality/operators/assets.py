"""The Asset of a published file, and the manifest that its last event leads to."""

from __future__ import annotations

from contextlib import suppress
from typing import TYPE_CHECKING, Any
from urllib.parse import quote

from airflow.sdk import Asset, AssetAlias
from airflow.sdk.exceptions import AirflowRuntimeError
from airflow.sdk.execution_time.context import InletEventsAccessor

from airflow_gpkg_quality.errors import StorageError
from airflow_gpkg_quality.storage import locate
from airflow_gpkg_quality.storage.locating import URL

if TYPE_CHECKING:
    from airflow.sdk import BaseOperator, Context

    from airflow_gpkg_quality.manifest import Manifest

MANIFEST_KEY = "manifest"
# A larger manifest is left to the copy beside the published file.
_LARGEST_XCOM_BYTES = 64_000


def published_asset(destination: Any) -> Asset:
    """The Asset that gets an event when a new file is published at `destination`."""
    address = locate(destination)
    if url := URL.fullmatch(str(address)):
        return Asset(f"{url['scheme']}://{quote(url['key'])}")
    assert address.local_path
    return Asset(address.local_path.absolute().as_uri())


def is_fixed(value: Any) -> bool:
    """Whether an argument is known when the DAG is parsed."""
    return isinstance(value, str) and "{{" not in value and "{%" not in value


def outlet_for(operator: BaseOperator, destination: Any) -> Asset | AssetAlias:
    """An Asset is fixed at parse time, so a destination that is not reaches its own through an alias."""
    # An operator made by `expand` is built only when it runs, whatever its destination.
    if is_fixed(destination) and not getattr(operator, "_BaseOperator__from_mapped", False):
        return published_asset(destination)
    return AssetAlias(f"{operator.dag_id}.{operator.task_id}")


def announce(
    operator: BaseOperator,
    context: Context,
    outlet: Asset | AssetAlias,
    destination: str,
    manifest: Manifest,
    dataset: str,
) -> None:
    """Emit the event for a new file, unless an earlier try of this run has."""
    ti = context["ti"]
    if len(manifest.model_dump_json()) <= _LARGEST_XCOM_BYTES:
        ti.xcom_push(MANIFEST_KEY, manifest.model_dump(mode="json"))
    asset = outlet if isinstance(outlet, Asset) else published_asset(destination)
    last = _last_event(asset)
    ours = (ti.dag_id, ti.run_id, manifest.sha256)
    if last and (last.source_dag_id, last.source_run_id, (last.extra or {}).get("sha256")) == ours:
        stay_silent(operator)
        return
    facts: dict[str, Any] = {
        "dataset": dataset,
        "destination": destination,
        "sha256": manifest.sha256,
        "bytes": manifest.bytes,
        "scope": manifest.scope,
        "rollback": bool(manifest.publication and manifest.publication.rollback),
    }
    if isinstance(outlet, Asset):
        context["outlet_events"][outlet].extra = facts
    else:
        context["outlet_events"][outlet].add(asset, extra=facts)


def stay_silent(operator: BaseOperator) -> None:
    """Airflow emits an event for each outlet that a task still has when it succeeds."""
    operator.outlets = []


def last_manifest(context: Context, asset: Asset) -> Manifest | None:
    """From the XCom of the task that last published. The core uses it only if it fits the published bytes."""
    from airflow_gpkg_quality.manifest import Manifest

    event = _last_event(asset)
    if not (event and event.source_task_id):
        return None
    stored = context["ti"].xcom_pull(
        task_ids=event.source_task_id,
        dag_id=event.source_dag_id,
        run_id=event.source_run_id,
        map_indexes=event.source_map_index,
        key=MANIFEST_KEY,
    )
    with suppress(ValueError, StorageError):
        return Manifest.model_validate(stored)
    return None


def _last_event(asset: Asset) -> Any:
    # Not `inlet_events`, which knows only the Assets that were declared at parse time.
    with suppress(AirflowRuntimeError):
        events = InletEventsAccessor(asset_name=asset.name, asset_uri=asset.uri)
        return next(iter(events.ascending(False).limit(1)), None)
    return None
