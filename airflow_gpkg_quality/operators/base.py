"""What all of our operators share: addresses, the run's identity, errors and alerts."""

from __future__ import annotations

import hashlib
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from datetime import timedelta
from typing import TYPE_CHECKING, Any, ClassVar

from airflow.sdk import BaseOperator, Context, ObjectStoragePath
from airflow.sdk.exceptions import AirflowException, AirflowFailException

from airflow_gpkg_quality.airflow_internals import task_state
from airflow_gpkg_quality.errors import GpkgQualityError, InputError, StorageError
from airflow_gpkg_quality.operators.alerts import send_alerts
from airflow_gpkg_quality.operators.arguments import given, templatable
from airflow_gpkg_quality.plugins.link import REPORT_KEY, GpkgReportLink
from airflow_gpkg_quality.storage import Address, WorkFolder, locate, resolve_urls_with
from airflow_gpkg_quality.storage.run_folder import RETENTION
from airflow_gpkg_quality.text import log_safe

if TYPE_CHECKING:
    from airflow_gpkg_quality.contract.model import Contract
    from airflow_gpkg_quality.manifest import Run
    from airflow_gpkg_quality.results import Report
    from airflow_gpkg_quality.steps.result import StepResult

Notifier = Callable[["Context"], object]
_LONGEST_ERROR = 4000


class TaskStopped(BaseException):
    """Airflow told the task to stop. It is no `Exception`, so that no handler on the way out goes on."""


@dataclass(frozen=True)
class TaskResult:
    """What a task has found out so far. Alerts, lineage and the report link read it, also after a failure."""

    dataset: str | None = None
    steward: str | None = None
    report: Report | None = None
    # The address of `report.html`.
    page: str | None = None
    step: StepResult | None = None
    # The published file that a rollback acts on.
    destination: str | None = None


class GpkgOperator(BaseOperator):
    """Subclasses implement `perform`, and import the core inside it.

    :param dataset: The name under which results are kept.
    :param work_dir: Where runs keep their records and reports. Every worker must reach it.
    :param retention: How long a run's folder is kept there. None keeps it for good.
    :param notify: Airflow notifiers, called when the task fails for good. Their templates can use `gpkg`.
    """

    template_fields: Sequence[str] = ("dataset", "work_dir")
    ui_color = "#dcedc8"
    operator_extra_links = (GpkgReportLink(),)
    # If a task of this kind has failed, no gate downstream of it publishes, whatever its trigger rule.
    vetoes_publication: ClassVar[bool] = False
    # It tells the sensors upstream when a delivery has had its verdict.
    judges_deliveries: ClassVar[bool] = False

    def __init__(
        self,
        *,
        dataset: Any = None,
        work_dir: Any = None,
        retention: timedelta | None = RETENTION,
        notify: Notifier | Sequence[Notifier] | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.dataset = dataset
        self.work_dir = templatable(work_dir)
        self.retention = retention
        self.notify = [notify] if callable(notify) else list(notify or ())
        if self.notify:
            self.on_failure_callback = [*self.on_failure_callback, send_alerts]
        self.result = TaskResult()
        self._is_running = self._is_stopped = False

    if TYPE_CHECKING:
        # Airflow's logger has the methods of the standard library's, which the core asks for.
        @property
        def log(self) -> Any: ...

    def execute(self, context: Context) -> Any:
        with self.running():
            return self.perform(context)

    @contextmanager
    def running(self) -> Iterator[None]:
        """The task's own work, which `on_kill` cuts short."""
        self._is_running, self._is_stopped = True, False
        try:
            with core_calls():
                yield
        finally:
            self._is_running = False

    def on_kill(self) -> None:
        """Airflow calls this on SIGTERM, and lets the task go on unless it raises."""
        self._is_stopped = True
        if self._is_running:
            self._is_running = False  # A second signal must not cut the cleaning up short.
            raise TaskStopped(f"{self.task_id} was told to stop")

    def require_running(self, context: Context) -> None:
        """Call just before a commit. A task that is marked failed is signalled only at its next heartbeat."""
        state = "stopped" if self._is_stopped else task_state(context, self.task_id, map_index_of(context))
        if state != "running":
            raise TaskStopped(f"Nothing was published, because the state of {self.task_id} is {state}")

    def perform(self, context: Context) -> Any:
        raise NotImplementedError

    @property
    def gate_tasks(self) -> list[str]:
        """The ids of the tasks that share this task's verdict, and so its report. Empty outside a gate."""
        return []

    @property
    def scans_all_levels(self) -> bool:
        """Whether the task itself scans a file for all levels, as the first task of a gate does."""
        return False

    def remember(self, **facts: Any) -> None:
        """Add to the task's `result`. An operator's arguments never change while it runs."""
        self.result = replace(self.result, **facts)

    def get_openlineage_facets_on_start(self, *, succeeded: bool = False) -> Any:
        # Each import of this module waits for its use, because it loads the OpenLineage client.
        from airflow_gpkg_quality.operators.lineage.tasks import check_lineage

        path, levels = getattr(self, "path", None), getattr(self, "levels", None)
        return check_lineage(path, self.result.report, levels)

    def get_openlineage_facets_on_failure(self, task_instance: Any) -> Any:
        return self.get_openlineage_facets_on_start()

    def get_openlineage_facets_on_complete(self, task_instance: Any) -> Any:
        return self.get_openlineage_facets_on_start(succeeded=True)

    @contextmanager
    def optional_output(self, name: str) -> Iterator[None]:
        """Log a failure to write something that changes no verdict, and go on."""
        try:
            yield
        except Exception:
            self.log.exception("%s could not be written", name)

    def beside_dag(self, address: Any) -> Any:
        """A relative path means one beside the DAG file. Anything else is returned as it is."""
        if isinstance(address, str) and address.strip() and "://" not in address:
            return os.path.join(os.path.dirname(self.dag.fileloc), os.path.expanduser(address))
        return address

    def read_contract(self, source: Any, variables: Any) -> Contract:
        """Load a contract. A relative path, also one inside a mapping, is beside the DAG file."""
        from airflow_gpkg_quality.contract.loading import load_contract

        source = self.beside_dag(given("contract", source))
        return load_contract(source, variables, folder=os.path.dirname(self.dag.fileloc))

    def create_run_folder(self, context: Context, dataset: str, work_dir: Any = None) -> Address:
        """Make this task's own folder in this run. Each try gets the same one."""
        ti = context["ti"]
        task = hashlib.sha256(f"{ti.dag_id} {ti.task_id} {map_index_of(context)}".encode()).hexdigest()[:8]
        return WorkFolder(self.work_dir or work_dir).create_run_folder(
            dataset, f"{ti.run_id} {task}", self.retention
        )

    def announce_report(self, context: Context, page: object, **facts: Any) -> None:
        """Let Airflow's UI serve the page. `facts` are fields of its receipt."""
        from airflow_gpkg_quality.plugins.receipt import write_receipt

        ti = context["ti"]
        self.remember(page=str(page))
        facts |= {"task_id": ti.task_id, "map_index": map_index_of(context), "gate_tasks": self.gate_tasks}
        write_receipt(locate(str(page)), ti.dag_id, ti.run_id, self.result.report, **facts)
        ti.xcom_push(REPORT_KEY, str(page))
        self.log.info("Report: %s", page)


@contextmanager
def core_calls() -> Iterator[None]:
    """Let addresses name Airflow connections, and tell Airflow which of our errors are worth a retry."""
    resolve_urls_with(ObjectStoragePath)
    try:
        yield
    except GpkgQualityError as error:
        kind = AirflowException if isinstance(error, InputError | StorageError) else AirflowFailException
        raise kind("\n".join(log_safe(line, _LONGEST_ERROR) for line in str(error).split("\n"))) from None


def current_run(context: Context) -> Run:
    """Identify the DAG run, by the one time of it that neither a retry nor clearing moves."""
    from airflow_gpkg_quality.manifest import Run

    run = context["dag_run"]
    return Run(id=run.run_id, at=run.run_after, dag_id=run.dag_id)


def gates_among(tasks: Iterable[Any]) -> list[Any]:
    """The tasks that scan a file for all levels."""
    return [task for task in tasks if isinstance(task, GpkgOperator) and task.scans_all_levels]


def map_index_of(context: Context) -> int:
    index = context["ti"].map_index
    return -1 if index is None else index


def history_folder(history: Any, work_dir: Any) -> Address:
    return locate(history or WorkFolder(work_dir).history())
