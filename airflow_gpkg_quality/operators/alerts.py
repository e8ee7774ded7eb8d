"""Tell a dataset's steward of a failure, through any Airflow notifier."""

from __future__ import annotations

import copy
import html
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, cast

from airflow.sdk import Context

from airflow_gpkg_quality.text import log_safe

if TYPE_CHECKING:
    from airflow_gpkg_quality.operators.base import GpkgOperator


@dataclass(frozen=True)
class Alert:
    """What a notifier's templates see as `gpkg`."""

    dataset: str
    # The task that failed, or the step that a bracket blames.
    step: str
    steward: str | None
    # One line.
    subject: str
    text: str
    # The address of `report.html`, if there is one.
    report: str | None

    @property
    def html(self) -> str:
        return f"<pre>{html.escape(self.text)}</pre>"


def send_alerts(context: Context, event: str = "failed") -> None:
    operator = cast("GpkgOperator", context["task"])
    alert = _alert(operator, context, event)
    for notifier in operator.notify:
        try:
            # A notifier renders its templates in place, and one object may serve many datasets.
            copy.copy(notifier)(cast("Context", {**context, "gpkg": alert}))
        except Exception:
            operator.log.exception("An alert could not be sent")


def _alert(operator: GpkgOperator, context: Context, event: str) -> Alert:
    from airflow_gpkg_quality.reports.text import render_text

    ti: Any = context["ti"]
    result = operator.result
    report = result.report
    dataset = str(result.dataset or operator.dataset or ti.dag_id)
    outcome = None if report is None else report.publication
    if outcome and outcome.status == "blocked" and not outcome.already_published and event == "failed":
        event = "was not published"
    step = getattr(operator, "step", ti.task_id)
    subject = log_safe(f"{dataset} {event} at step {step} of {ti.dag_id}", 200)
    error = context.get("exception")
    parts = [
        f"{subject}, in run {ti.run_id}.",
        error and str(error),
        report is not None and render_text(report),
        result.page and f"Report: {result.page}",
    ]
    text = "\n\n".join(part for part in parts if isinstance(part, str) and part)
    return Alert(dataset, step, result.steward, subject, text, result.page)
