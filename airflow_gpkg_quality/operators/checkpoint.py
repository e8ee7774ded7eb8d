"""Run a Great Expectations Checkpoint on a layer."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from typing import Any

from airflow.sdk import Context
from airflow.sdk.exceptions import AirflowFailException

from airflow_gpkg_quality.operators.arguments import given, templatable
from airflow_gpkg_quality.operators.base import GpkgOperator
from airflow_gpkg_quality.operators.deliveries import note_judged
from airflow_gpkg_quality.storage import locate
from airflow_gpkg_quality.text import log_safe

# The XCom that holds the summary, also when the task fails.
RESULT_KEY = "gx_result"


class GpkgCheckpointOperator(GpkgOperator):
    """Fails if a critical expectation does, or if any raises. Those of a lower severity are logged.

    :param path: The GeoPackage.
    :param layer: May be left out if there is only one.
    :param data_context: The folder of a GX project, or a function that returns a Data Context.
    :param checkpoint: The name of one in that context, or a function from the context to a Checkpoint.
    :param id_column: The business id that the log and the summary quote.
    :param columns: The columns to load. By default all, with `geometry` and `wkb`.
    :param where: An SQL condition that chooses the rows.
    :param parameters: Values for the suites' `$PARAMETER`s.
    :param build_data_docs: Whether to add the results to the context's sites.
    """

    template_fields: Sequence[str] = (*GpkgOperator.template_fields, "path", "layer", "where", "parameters")
    vetoes_publication = judges_deliveries = True

    def __init__(
        self,
        *,
        path: Any,
        data_context: Any,
        checkpoint: str | Callable[[Any], Any],
        layer: str | None = None,
        id_column: str | None = None,
        columns: Sequence[str] | None = None,
        where: str | None = None,
        parameters: dict[str, Any] | None = None,
        build_data_docs: bool = True,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.path = templatable(path)
        self.data_context = templatable(data_context)
        self.checkpoint = checkpoint
        self.layer = layer
        self.id_column = id_column
        self.columns = columns
        self.where = where
        self.parameters = parameters
        self.build_data_docs = build_data_docs

    def perform(self, context: Context) -> dict[str, Any]:
        from airflow_gpkg_quality.gate.deliveries import signature_of
        from airflow_gpkg_quality.gx import read_layer, workflow
        from airflow_gpkg_quality.gx.results import id_name, summarise

        if callable(self.data_context):
            project = self.data_context()
        else:
            project = workflow.open_context(self.beside_dag(given("data_context", self.data_context)))
        chosen = self.checkpoint
        checkpoint = chosen(project) if callable(chosen) else workflow.stored_checkpoint(project, chosen)
        columns = self.columns and [*self.columns, *filter(None, [self.id_column])]
        source = locate(given("path", self.path))
        read = {str(source): signature_of(source)}
        frame = read_layer(source, self.layer, columns=columns, where=self.where)
        id_column = self.id_column and id_name(frame, self.id_column)
        # GX makes a folder of the run's name.
        run_name = re.sub(r"[^\w-]+", "-", f"{self.dag_id}-{context['ti'].run_id}")[-150:]
        result = workflow.run_checkpoint(project, checkpoint, frame, run_name, self.parameters)
        summary = summarise(result, frame, id_column)
        if self.build_data_docs:
            summary["data_docs"] = workflow.add_to_data_docs(project, result)
        context["ti"].xcom_push(RESULT_KEY, summary)
        for failure in summary["failures"]:
            self.log.warning("%s: %s", failure["severity"], log_safe(failure["message"]))
        self.log.info("%s of %s expectations are met", summary["met"], summary["expectations"])
        for page in summary.get("data_docs", ()):
            self.log.info("Data Docs: %s", page)
        note_judged(self, context, "passed" if summary["passed"] else "failed", read)
        if not summary["passed"]:
            cause = log_safe(summary["failures"][0]["message"])
            raise AirflowFailException(f"The Checkpoint {checkpoint.name} did not pass: {cause}")
        return summary
