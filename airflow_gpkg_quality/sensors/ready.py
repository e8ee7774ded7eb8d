"""Wait for deliveries."""

from __future__ import annotations

from collections.abc import Sequence
from datetime import timedelta
from typing import Any

from airflow.sdk import Context

from airflow_gpkg_quality.operators.arguments import given, templatable
from airflow_gpkg_quality.operators.base import core_calls
from airflow_gpkg_quality.operators.deliveries import DELIVERIES_KEY
from airflow_gpkg_quality.operators.judging import GpkgJudgingOperator
from airflow_gpkg_quality.operators.overrides import overridden_gates
from airflow_gpkg_quality.sensors.base import GpkgSensor, seconds
from airflow_gpkg_quality.storage import WorkFolder, locate
from airflow_gpkg_quality.triggers.watch import Watch


class GpkgReadySensor(GpkgSensor):
    """Wait until a delivery is whole and has stopped changing. Return all that are, sorted by address.

    :param path: A file, or a pattern with `*`, `?` or `[...]` in any of its parts.
    :param settle: How long a whole file must have been left alone.
    :param stalled_after: A file that is not whole is returned after lying this long, for the gate to refuse.
    :param limit: Look only at this many deliveries, the first by address. The rest wait for a later run.
    :param one_per_folder: Likewise, look only at the first in each folder.
    :param skip_judged: Leave out what this DAG's gates have judged, until it changes.
    :param work_dir: Where the gates note that. By default, the `work_dir` of a gate downstream.
    """

    template_fields: Sequence[str] = ("path", "work_dir")
    hands_on_deliveries = True

    def __init__(
        self,
        *,
        path: Any,
        settle: timedelta | float = timedelta(seconds=30),
        stalled_after: timedelta | float = timedelta(minutes=15),
        limit: int | None = None,
        one_per_folder: bool = False,
        skip_judged: bool = True,
        work_dir: Any = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        if limit is not None and limit < 1:
            raise ValueError(f"limit must be at least 1, not {limit}")
        self.path = templatable(path)
        self.settle = seconds("settle", settle)
        self.stalled_after = seconds("stalled_after", stalled_after)
        if self.stalled_after <= self.settle:
            raise ValueError("stalled_after must be longer than settle, or a half-copied file would be ready")
        self.limit = limit
        self.one_per_folder = one_per_folder
        self.skip_judged = skip_judged
        self.work_dir = templatable(work_dir)

    def execute(self, context: Context) -> Any:
        from airflow_gpkg_quality.gate.deliveries import signature_of

        deliveries = super().execute(context)
        with core_calls():
            signatures = {path: signature_of(locate(path)) for path in deliveries}
            handed = {"work_dir": self._notes_folder(context), "signatures": signatures}
        context["ti"].xcom_push(DELIVERIES_KEY, handed)
        return deliveries

    def watch(self, context: Context) -> Watch:
        from airflow_gpkg_quality.triggers.inbox import InboxWatch

        return InboxWatch(
            path=str(locate(given("path", self.path))),
            settle_seconds=self.settle,
            stalled_seconds=self.stalled_after,
            limit=self.limit,
            one_per_folder=self.one_per_folder,
            pipeline=self.dag_id if self.skip_judged else None,
            work_dir=self._notes_folder(context),
            overridden=overridden_gates(context),
        )

    def _notes_folder(self, context: Context) -> str:
        return str(WorkFolder(self.work_dir or self._gates_work_dir(context)).address)

    def _gates_work_dir(self, context: Context) -> Any:
        for task in sorted(self.get_flat_relatives(upstream=False), key=lambda task: task.task_id):
            if isinstance(task, GpkgJudgingOperator) and task.scan is None and isinstance(task.work_dir, str):
                return self.render_template(task.work_dir, context)
        return None
