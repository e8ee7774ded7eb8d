"""Ask a person, in Airflow's own UI, whether a blocked file should be published after all."""

from __future__ import annotations

import textwrap
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from airflow.providers.standard.operators.hitl import HITLOperator
from airflow.sdk import Param

from airflow_gpkg_quality.errors import PublicationError
from airflow_gpkg_quality.operators.alerts import send_alerts
from airflow_gpkg_quality.operators.base import core_calls
from airflow_gpkg_quality.operators.judging import GpkgJudgingOperator
from airflow_gpkg_quality.operators.publish import APPROVAL_KEY

if TYPE_CHECKING:
    from airflow.sdk import Context

_APPROVE, _REJECT = "Approve", "Reject"
_QUESTION = "approval.json"


class GpkgApprovalOperator(GpkgJudgingOperator, HITLOperator):
    """Succeeds only on an approval with a reason. It also takes `response_timeout` and `assigned_users`."""

    template_fields: Sequence[str] = GpkgJudgingOperator.template_fields

    def __init__(self, **kwargs: Any) -> None:
        reason = Param("", type=["string", "null"], title="Reason", description="Needed for an approval.")
        fixed: dict[str, Any] = {
            "subject": "Publish a blocked GeoPackage?",
            "options": [_APPROVE, _REJECT],
            "defaults": _REJECT,
            "params": {"reason": reason},
            # It would be taken for the time that a person has to answer.
            "execution_timeout": None,
        }
        super().__init__(**(kwargs | fixed))

    def perform(self, context: Context) -> None:
        from airflow_gpkg_quality.gate.override import ROLLBACK
        from airflow_gpkg_quality.manifest import Override
        from airflow_gpkg_quality.reports.text import log_safe, render_text

        case = self.open_case(context)
        report = case.held("Not published: it is waiting for approval.")
        # The answer holds for these bytes and these failures, even if the scan is run again meanwhile.
        keys = tuple(record.key for record in report.blocking)
        keys += (ROLLBACK,) if case.judgement.rolled_back else ()
        question = Override(reason="", rules=keys, sha256=report.manifest.sha256)
        asked, text = case.address / _QUESTION, question.model_dump_json().encode()
        # When a cleared task asks again, Airflow 3.3 shows the person its first question.
        if not asked.create(text) and asked.read_bytes() != text:
            raise PublicationError(
                "Not published: this run has already asked about another file, or other failures. "
                "Start a new run."
            )
        case.show(self, context, report)
        self.subject = log_safe(f"Publish {report.dataset} in spite of failed rules?", 200)
        # An indented block is the one piece of Markdown that nothing inside it can end.
        self.body = textwrap.indent(render_text(case.judgement.report), "    ")
        self.notifiers = [lambda context: send_alerts(context, "is waiting for approval")]  # type: ignore[list-item]
        HITLOperator.execute(self, context)

    def execute_complete(self, context: Context, event: dict[str, Any]) -> Any:
        from airflow_gpkg_quality.manifest import Override

        with core_calls():
            case = self.open_case(context)
            person = (event.get("responded_by_user") or {}).get("name")
            reason = str((event.get("params_input") or {}).get("reason") or "").strip()
            if not person:
                why_not = "Nobody approved it in time."
            elif event.get("chosen_options") != [_APPROVE]:
                why_not = f"{person} rejected it" + (f": {reason}" if reason else ".")
            elif not reason:
                why_not = f"{person} approved it without a reason, and an approval needs one."
            else:
                question = Override.from_json((case.address / _QUESTION).read_bytes(), _QUESTION)
                answer = question.model_copy(update={"reason": reason, "by": person})
                context["ti"].xcom_push(APPROVAL_KEY, answer.model_dump(mode="json"))
                return {"approved_by": person, "reason": reason}
            return case.conclude(self, context, case.held(f"Not published. {why_not}"))
