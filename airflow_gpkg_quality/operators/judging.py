"""The base of the operators that need a verdict: they scan a file, or take another task's scan."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from pathlib import PurePosixPath
from typing import TYPE_CHECKING, Any, ClassVar

from airflow.sdk import Asset, Context
from airflow.sdk.bases.branch import BranchMixIn
from airflow.sdk.exceptions import AirflowSkipException

from airflow_gpkg_quality.airflow_internals import BRANCH_CHOSEN, BRANCH_XCOM, task_state, task_states
from airflow_gpkg_quality.errors import GpkgQualityError, PublicationError
from airflow_gpkg_quality.operators.arguments import templatable
from airflow_gpkg_quality.operators.base import GpkgOperator, gates_among, history_folder, map_index_of
from airflow_gpkg_quality.operators.mapping import index_of
from airflow_gpkg_quality.storage.dates import without_dates

if TYPE_CHECKING:
    from airflow_gpkg_quality.operators.gate_run import GateRun

GATE_RUN_KEY = "gpkg_case"
DEFAULT_GROUP = "quality_gate"


class GpkgJudgingOperator(GpkgOperator):
    """Give `path` to scan a file in this task, or `scan` to use what a `GpkgScanOperator` found.

    With `scan`, that task's arguments are the ones that count. The manual's page on operators describes them.
    """

    template_fields: Sequence[str] = (
        "path",
        "contract",
        "destination",
        "baseline",
        "variables",
        "sample",
        "seed",
        "quarantine",
        "history",
        *GpkgOperator.template_fields,
    )
    # None for all of them.
    levels: ClassVar[Collection[str] | None] = None
    judges_deliveries = True

    def __init__(
        self,
        *,
        path: Any = None,
        scan: GpkgJudgingOperator | str | None = None,
        contract: Any = None,
        destination: Any = None,
        baseline: Any = None,
        variables: Any = None,
        sample: Any = None,
        seed: Any = 0,
        publish_sampled: bool = False,
        incremental: bool = False,
        verify: bool | None = None,
        keep: int = 3,
        quarantine: Any = None,
        history: Any = None,
        asset: Asset | None = None,
        workers: int | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        if (path is None) == (scan is None):
            raise ValueError(f"{self.task_id} needs either path= or scan=")
        self.path = templatable(path)
        self.scan = scan if scan is None or isinstance(scan, str) else scan.task_id
        self.contract = templatable(contract)
        self.destination = templatable(destination)
        self.baseline = templatable(baseline)
        self.variables = variables
        self.sample = sample
        self.seed = seed
        self.publish_sampled = publish_sampled
        self.incremental = incremental
        self.verify = verify
        self.keep = keep
        self.quarantine = templatable(quarantine)
        self.history = templatable(history)
        self.asset = asset
        self.workers = workers
        optional = {"contract": contract, "destination": destination, "baseline": baseline}
        self.supplied = [name for name, value in optional.items() if value is not None]

    def open_run(self, context: Context) -> GateRun:
        """Scan the delivery, or load what the `scan` task found."""
        from airflow_gpkg_quality.operators.gate_run import GateRun

        if self.scan is None:
            from airflow_gpkg_quality.operators.scanning import record_unchecked, scan

            try:
                run = scan(self, context)
            except GpkgQualityError as error:
                record_unchecked(self, context, error)
                raise
        else:
            if map_index_of(context) >= 0:
                self._skip_unless_chosen(context)
            stored = self.pull_from(context, self.scan, GATE_RUN_KEY)
            if not stored:
                self._skip_if_skipped(context, self.scan)
                raise PublicationError(f"There is no verdict, because {self.scan} has not succeeded")
            run = GateRun(**stored)
        report = run.scan.report
        self.remember(report=report, dataset=report.dataset, steward=report.steward)
        return run

    def _skip_if_skipped(self, context: Context, scan: str) -> None:
        """Skip this task if its scan was skipped. In a mapped group, the trigger rule lets it start."""
        index = index_of(self, self.dag.get_task(scan), context)
        if map_index_of(context) >= 0 and task_state(context, scan, index) == "skipped":
            raise AirflowSkipException(f"{scan} was skipped")

    def _skip_unless_chosen(self, context: Context) -> None:
        """Skip this task if a branch did not choose it, which Airflow 3.3 fails to do in a mapped group."""
        for branch in (task for task in self.upstream_list if isinstance(task, BranchMixIn)):
            choice = self.pull_from(context, branch.task_id, BRANCH_XCOM)
            if choice and self.task_id not in choice[BRANCH_CHOSEN]:
                raise AirflowSkipException(f"{branch.task_id} chose another way")

    @property
    def gate_tasks(self) -> list[str]:
        scan = self.scan or self.task_id
        return [scan, *(task.task_id for task in self.dag.tasks if getattr(task, "scan", None) == scan)]

    def history_address(self) -> str | None:
        return None if self.history is False else str(history_folder(self.history, self.work_dir))

    @property
    def history_step(self) -> str:
        """The gate's name in the history. Two gates on one dataset differ by their task or group ids."""
        named = self.task_id.removesuffix(".scan").removesuffix(DEFAULT_GROUP).rstrip(".")
        return named or ("gate" if "destination" in self.supplied else "check")

    def pull_from(self, context: Context, task_id: str, key: str) -> Any:
        """Return an XCom, or None unless its task stands as a success: an XCom outlives a cleared task."""
        index = index_of(self, self.dag.get_task(task_id), context)
        if task_state(context, task_id, index) != "success":
            return None
        return context["ti"].xcom_pull(task_ids=task_id, key=key, map_indexes=index)

    def gate_names(
        self, context: Context, dataset: str, destination: str | None, *, shared: bool
    ) -> list[str]:
        """Return what an override may call this gate: only names that no other gate of the DAG answers to.

        With `shared`, other instances of this mapped gate judge the same dataset.
        """
        others = [
            task
            for task in gates_among(self.dag.tasks)
            if task.task_id != self.task_id and task.destination is not None
        ]
        stems = [str(task.dataset or PurePosixPath(str(task.destination)).stem) for task in others]
        taken = {*stems, *map(without_dates, stems)}
        names = [] if dataset in taken or shared else [dataset]
        # One of several releases also answers to its own dated name.
        if (stem := PurePosixPath(destination or "").stem) not in taken and without_dates(
            stem
        ) == dataset != stem:
            names.append(stem)
        if map_index_of(context) < 0:
            names.append(self.task_id.removesuffix(".scan"))
        return list(dict.fromkeys([*names, *filter(None, [destination])]))

    def failed_check_upstream(self, context: Context) -> str | None:
        """A check or bracket before this task that failed, and that a trigger rule let the run go past."""
        for task in self.get_flat_relatives(upstream=True):
            kind = getattr(task, "operator_class", type(task))
            if getattr(kind, "vetoes_publication", False) and not getattr(task, "scan", None):
                index = index_of(self, task, context)
                states = task_states(context, task.task_id, None if index < 0 else index)
                if any(state in ("failed", "upstream_failed") for state in states.values()):
                    return task.task_id
        return None

    @property
    def scans_all_levels(self) -> bool:
        return not (self.scan or self.levels)
