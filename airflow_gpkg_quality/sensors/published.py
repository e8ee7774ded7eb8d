"""Wait for a publication."""

from __future__ import annotations

from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from typing import Any

from airflow.sdk import Context

from airflow_gpkg_quality.errors import UsageError
from airflow_gpkg_quality.operators.arguments import given, templatable
from airflow_gpkg_quality.sensors.base import GpkgSensor, seconds
from airflow_gpkg_quality.storage import locate
from airflow_gpkg_quality.triggers.publication import PublicationWatch
from airflow_gpkg_quality.triggers.watch import Watch


class GpkgPublishedSensor(GpkgSensor):
    """Wait until `destination` matches its manifest and is fresh enough. Return its hash, size and time.

    :param max_age: It must have been published, or exported anew, at most this long ago.
    :param since: It must have been published at or after this time, such as `{{ data_interval_end }}`.
    :param full_only: Do not accept a file that only a sampled or incremental check has passed.
    """

    template_fields: Sequence[str] = ("destination", "since")

    def __init__(
        self,
        *,
        destination: Any,
        max_age: timedelta | float | None = None,
        since: Any = None,
        full_only: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.destination = templatable(destination)
        self.max_age = None if max_age is None else seconds("max_age", max_age)
        self.since = since
        # A template that comes out as None must not mean "any age".
        self._has_since = since is not None
        self.full_only = full_only

    def watch(self, context: Context) -> Watch:
        return PublicationWatch(
            destination=str(locate(given("destination", self.destination))),
            max_age_seconds=self.max_age,
            since=_timestamp(self.since) if self._has_since else None,
            full_only=self.full_only,
        )


def _timestamp(since: object) -> float:
    try:
        instant = datetime.fromisoformat(str(since).strip())
    except ValueError:
        raise UsageError(f"since must be a time such as 2027-01-31T06:00Z, not {since!r}") from None
    return instant.replace(tzinfo=instant.tzinfo or UTC).timestamp()
