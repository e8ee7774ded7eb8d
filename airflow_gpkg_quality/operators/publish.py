"""The only task of a gate that writes to the destination."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from airflow.sdk import Context

from airflow_gpkg_quality.errors import PublicationError
from airflow_gpkg_quality.operators.assets import announce, outlet_for
from airflow_gpkg_quality.operators.judging import GpkgJudgingOperator
from airflow_gpkg_quality.operators.overrides import offer_parameter

if TYPE_CHECKING:
    from airflow_gpkg_quality.manifest import Override

APPROVAL_KEY = "gpkg_approval"


class GpkgPublishOperator(GpkgJudgingOperator):
    """Publish the bytes that were judged. It checks the verdict and the hash itself, however it was reached.

    With `path` and `destination` in place of `scan`, it is a whole gate in one task.

    :param approval: The id of a `GpkgApprovalOperator` whose decision counts as an override.
    """

    def __init__(self, *, approval: str | None = None, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.approval = approval
        scan: Any = self.dag.get_task(self.scan) if self.scan else self
        if scan.destination is None:
            raise ValueError(f"{scan.task_id} needs a destination= for {self.task_id} to publish to")
        self.outlet = scan.asset or outlet_for(self, scan.destination)
        self.outlets = [*self.outlets, self.outlet]
        if self.get_dag():
            offer_parameter(self.dag)

    def perform(self, context: Context) -> dict[str, Any]:
        if failed := self.failed_check_upstream(context):
            raise PublicationError(f"Nothing was published, because the check {failed} did not pass")
        run = self.open_run(context)
        report = run.publish(self, context, self._approved(context))
        outcome = report.publication
        assert outcome
        published = report.manifest if outcome.status == "published" else None
        announce(self, context, self.outlet, outcome.destination, published, is_repeated=outcome.repeated)
        return run.summary(report)

    def _approved(self, context: Context) -> Override | None:
        from airflow_gpkg_quality.manifest import Override

        if self.approval is None:
            return None
        stored = self.pull_from(context, self.approval, APPROVAL_KEY)
        return Override.model_validate(stored) if stored else None
