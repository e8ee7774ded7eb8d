"""The Asset of a published file, and the manifest that its last event leads to."""

from __future__ import annotations

from contextlib import suppress
from datetime import timedelta
from typing import TYPE_CHECKING, Any
from urllib.parse import quote

from airflow.sdk import Asset, AssetAlias, BaseOperator, Context
from airflow.sdk.exceptions import AirflowRuntimeError

from airflow_gpkg_quality.airflow_internals import events_of, is_built_by_expand
from airflow_gpkg_quality.errors import StorageError, UsageError
from airflow_gpkg_quality.storage import locate
from airflow_gpkg_quality.storage.locating import URL

if TYPE_CHECKING:
    from airflow_gpkg_quality.manifest import Manifest

MANIFEST_KEY = "manifest"
# A larger manifest is left to the copy beside the published file.
_LARGEST_XCOM_BYTES = 64_000
# By how much a worker's clock may be ahead of that of Airflow's database.
_CLOCK_ERROR = timedelta(hours=1)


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
    """Return the destination's Asset, or an alias if the destination is not known when the DAG is parsed."""
    if is_fixed(destination) and not is_built_by_expand(operator):
        return published_asset(destination)
    return AssetAlias(f"{operator.dag_id}.{operator.task_id}")


def announce(
    operator: Any,
    context: Context,
    outlet: Asset | AssetAlias,
    destination: str,
    published: Manifest | None = None,
    *,
    is_repeated: bool = False,
) -> None:
    """Emit the event for the file that this task has `published`, or else any event that is still owed.

    A task that failed or was killed after it had published emitted no event, so a later one does.
    """
    from airflow_gpkg_quality.publication.provenance import published_by_a_dag

    manifest, is_new = published, published is not None and not is_repeated
    with suppress(StorageError):  # It changes no outcome, and the event stays owed.
        manifest = manifest or published_by_a_dag(locate(destination))
    # Airflow emits an event for each outlet that a task still has when it succeeds.
    outlets, operator.outlets = operator.outlets, []
    if manifest is None:
        return
    scan = getattr(operator, "scan", None)
    asset = (operator.dag.get_task(scan) if scan else operator).asset or published_asset(destination)
    is_owed = is_new or _last_announced(asset, destination, manifest) != manifest.sha256
    ours = manifest.run and (manifest.run.dag_id, manifest.run.id) == (operator.dag_id, context["ti"].run_id)
    if (is_owed or ours) and len(manifest.model_dump_json()) <= _LARGEST_XCOM_BYTES:
        context["ti"].xcom_push(MANIFEST_KEY, manifest.model_dump(mode="json"))
    if not is_owed:
        return
    operator.outlets = outlets
    facts: dict[str, Any] = {
        "dataset": operator.result.dataset,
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


def _last_announced(asset: Asset, destination: str, manifest: Manifest) -> str | None:
    """The hash in the newest event for this file. Other tasks and files may share its Asset."""
    since = (manifest.publication.at if manifest.publication else manifest.created_at) - _CLOCK_ERROR
    with suppress(AirflowRuntimeError):
        for event in events_of(asset).after(since.isoformat()):
            facts = event.extra or {}
            if "sha256" in facts and _is_same_file(str(facts.get("destination")), destination):
                return str(facts["sha256"])
    return None


def _is_same_file(one: str, other: str) -> bool:
    """Whether two addresses name one file, through whichever connections."""
    with suppress(UsageError):
        return published_asset(one).uri == published_asset(other).uri
    return False


def last_manifest(context: Context, asset: Asset) -> Manifest | None:
    """Return the manifest in the XCom of the task that last published. It may be out of date."""
    from airflow_gpkg_quality.manifest import Manifest

    event = None
    with suppress(AirflowRuntimeError):
        event = next(iter(events_of(asset).limit(1)), None)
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
