"""Ask a person, in Airflow's own UI, whether a blocked file should be published after all."""

from __future__ import annotations

import textwrap
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from airflow.providers.standard.operators.hitl import HITLOperator
from airflow.sdk import Context, Param

from airflow_gpkg_quality.errors import PublicationError
from airflow_gpkg_quality.operators.alerts import send_alerts
from airflow_gpkg_quality.operators.judging import GpkgJudgingOperator
from airflow_gpkg_quality.operators.publish import APPROVAL_KEY
from airflow_gpkg_quality.plugins.link import report_url
from airflow_gpkg_quality.text import log_safe

if TYPE_CHECKING:
    from airflow_gpkg_quality.gate.verdict import ScanResult
    from airflow_gpkg_quality.operators.gate_run import GateRun

_APPROVE, _REJECT = "Approve", "Reject"
_QUESTION = "approval.json"
_LONGEST_LINE = 2000


class GpkgApprovalOperator(GpkgJudgingOperator, HITLOperator):
    """Fails on a rejection, and asks again if an approval has no reason.

    It also takes `response_timeout` and `assigned_users`.
    """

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
        from airflow_gpkg_quality.gate.decision import find_published

        run = self.open_run(context)
        is_published, _ = find_published(run.scan.report, run.destination)
        if is_published:
            self.log.info("Nobody is asked, because this data is already published.")
            return
        self._ask(context, run)

    def _ask(self, context: Context, run: GateRun, remark: str = "") -> None:
        from airflow_gpkg_quality.gate.override import ROLLBACK
        from airflow_gpkg_quality.gate.release import hold
        from airflow_gpkg_quality.manifest import Override
        from airflow_gpkg_quality.plugins.receipt import WAITING
        from airflow_gpkg_quality.reports.wording import Standing

        report = hold(run.scan, run.destination, "It is waiting for approval.")
        # The answer holds for these bytes and these failures, even if the scan is run again meanwhile.
        keys = tuple(record.key for record in report.blocking)
        keys += (ROLLBACK,) if run.scan.rolled_back else ()
        question = Override(reason="", rules=keys, sha256=report.manifest.sha256)
        if not keys:  # An override that names no rule would pass any.
            self.log.info("Nobody is asked, because nothing blocks this file.")
            return
        asked, text = run.address / _QUESTION, question.model_dump_json().encode()
        # When a cleared task asks again, Airflow 3.3 shows the person its first question.
        if not asked.create(text) and asked.read_bytes() != text:
            raise PublicationError(
                "Not published: this run has already asked about another file, or other failures. "
                "Start a new run."
            )
        run.show(self, context, report, status=WAITING, standing=Standing.INCONCLUSIVE)
        obstacles = ["failed rules"] * (not report.passed) + ["its rollback"] * run.scan.rolled_back
        self.subject = log_safe(f"Publish {report.dataset} in spite of {' and '.join(obstacles)}?", 200)
        request = _request(run.scan, [remark, run.override(context)[1]])
        # An indented block is the one piece of Markdown that nothing inside it can end.
        self.body = f"[Open the report]({report_url(context['ti'])})\n\n{textwrap.indent(request, '    ')}"
        self.notifiers = [lambda context: send_alerts(context, "is waiting for approval")]  # type: ignore[list-item]
        HITLOperator.execute(self, context)

    def execute_complete(self, context: Context, event: dict[str, Any]) -> Any:
        from airflow_gpkg_quality.gate.release import hold
        from airflow_gpkg_quality.manifest import Override

        with self.running():
            run = self.open_run(context)
            person = (event.get("responded_by_user") or {}).get("name")
            reason = str((event.get("params_input") or {}).get("reason") or "").strip()
            if not person:
                why_not = "Nobody approved it in time."
            elif event.get("chosen_options") != [_APPROVE]:
                why_not = f"{person} rejected it" + (f": {reason}" if reason else ".")
            elif not reason:
                return self._ask(context, run, f"{person} approved it without a reason. Please give one.")
            else:
                question = Override.from_json((run.address / _QUESTION).read_bytes(), _QUESTION)
                answer = question.model_copy(update={"reason": reason, "by": person})
                context["ti"].xcom_push(APPROVAL_KEY, answer.model_dump(mode="json"))
                return {"approved_by": person, "reason": reason}
            return run.conclude(self, context, hold(run.scan, run.destination, why_not))


def _request(scan: ScanResult, remarks: list[str]) -> str:
    """Everything that an approval would pass, however long the list, and then the findings."""
    from airflow_gpkg_quality.reports.text import render_text

    report = scan.report
    passed = [_rollback_in_words(scan)] if scan.rolled_back else []
    passed += [f"{record.key}: {record.message}" for record in report.blocking]
    lines = [*filter(None, remarks), "An approval needs a reason, and passes all of this:"]
    lines += [f"- {one}" for one in passed]
    return "\n".join([*(log_safe(line, _LONGEST_LINE) for line in lines), "", render_text(report)])


def _rollback_in_words(scan: ScanResult) -> str:
    done, words = scan.rollback, "rollback: this data was published before, and rolled back"
    if done is None:
        return words
    who = f" by {done.rollback_by}" if done.rollback_by else ""
    return f"{words} on {done.at:%Y-%m-%d %H:%M %Z}{who}. Reason: {done.rollback_reason or 'none given'}"
