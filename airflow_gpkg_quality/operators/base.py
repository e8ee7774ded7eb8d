"""What all of our operators share: addresses, the run's identity, errors and alerts."""

from __future__ import annotations

import hashlib
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import chdir, contextmanager
from datetime import timedelta
from typing import TYPE_CHECKING, Any, ClassVar

from airflow.sdk import BaseOperator, ObjectStoragePath
from airflow.sdk.exceptions import AirflowException, AirflowFailException

from airflow_gpkg_quality.airflow_internals import task_states
from airflow_gpkg_quality.errors import GpkgQualityError, InputError, StorageError, UsageError
from airflow_gpkg_quality.operators.alerts import send_alerts
from airflow_gpkg_quality.operators.lineage import GivesLineage
from airflow_gpkg_quality.plugins.link import REPORT_KEY, GpkgReportLink
from airflow_gpkg_quality.storage import Address, RunFolder, locate, resolve_urls_with
from airflow_gpkg_quality.storage.run_folder import RETENTION

if TYPE_CHECKING:
    from airflow.sdk import Context

    from airflow_gpkg_quality.contract.model import Contract
    from airflow_gpkg_quality.manifest import Run
    from airflow_gpkg_quality.results import Report

Notifier = Callable[["Context"], object]
LONGEST_ERROR = 4000


class TaskStopped(BaseException):
    """Airflow told the task to stop. It is no `Exception`, so that no handler on the way out goes on."""


class GpkgOperator(GivesLineage, BaseOperator):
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
        # Set while the task runs, and still there after it has raised: alerts and lineage read them.
        self.report: Report | None = None
        self.steward: str | None = None
        self.report_page: str | None = None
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
        state = (
            "stopped" if self._is_stopped else task_states(context, self.task_id).get(map_index_of(context))
        )
        if state != "running":
            raise TaskStopped(f"Nothing was published, because the state of {self.task_id} is {state}")

    def perform(self, context: Context) -> Any:
        raise NotImplementedError

    def beside_dag(self, address: Any) -> Any:
        """A relative path means one beside the DAG file. Anything else is returned as it is."""
        if isinstance(address, str) and address.strip() and "://" not in address:
            return os.path.join(os.path.dirname(self.dag.fileloc), os.path.expanduser(address))
        return address

    def read_contract(self, source: Any, variables: Any) -> Contract:
        """The files that a mapping names are beside the DAG file too."""
        from airflow_gpkg_quality.contract.loading import load_contract

        source, folder = self.beside_dag(given("contract", source)), os.path.dirname(self.dag.fileloc)
        # The folder of a zipped DAG is no folder.
        with chdir(folder if os.path.isdir(folder) else "."):
            return load_contract(source, variables)

    def create_run_folder(self, context: Context, dataset: str) -> RunFolder:
        """This task's own folder in this run. Each try gets the same one."""
        ti = context["ti"]
        task = hashlib.sha256(f"{ti.dag_id} {ti.task_id} {map_index_of(context)}".encode()).hexdigest()[:8]
        return RunFolder(dataset, f"{ti.run_id} {task}", self.work_dir).create(self.retention)

    def announce_report(self, context: Context, page: object) -> None:
        from airflow_gpkg_quality.plugins.receipt import write_receipt

        ti, self.report_page = context["ti"], str(page)
        write_receipt(locate(self.report_page), ti.dag_id, ti.run_id, self.report)
        ti.xcom_push(REPORT_KEY, self.report_page)
        self.log.info("Report: %s", page)


@contextmanager
def core_calls() -> Iterator[None]:
    """Let addresses name Airflow connections, and tell Airflow which of our errors are worth a retry."""
    resolve_urls_with(ObjectStoragePath)
    try:
        yield
    except GpkgQualityError as error:
        from airflow_gpkg_quality.reports.text import log_safe

        kind = AirflowException if isinstance(error, InputError | StorageError) else AirflowFailException
        raise kind("\n".join(log_safe(line, LONGEST_ERROR) for line in str(error).split("\n"))) from None


def current_run(context: Context) -> Run:
    """`run_after` is the one time of a run that neither a retry nor clearing it moves."""
    from airflow_gpkg_quality.manifest import Run

    run = context["dag_run"]
    return Run(id=run.run_id, at=run.run_after, dag_id=run.dag_id)


def map_index_of(context: Context) -> int:
    index = context["ti"].map_index
    return -1 if index is None else index


def history_folder(history: Any, work_dir: Any) -> Address:
    return locate(history or RunFolder("", "", work_dir).make_work_dir() / "history")


def templatable(address: Any) -> Any:
    """A path object as text, in which Airflow renders templates and which holds no storage options."""
    return str(address) if isinstance(address, ObjectStoragePath | os.PathLike) else address


def given(name: str, value: Any) -> Any:
    """An address from a template or a task. A task that returned nothing must not mean "no contract"."""
    if isinstance(value, list) and len(value) == 1:
        value = value[0]
    if value in (None, "", "None") or isinstance(value, list):
        advice = ". Give the sensor limit=1, or map over them" if isinstance(value, list) and value else ""
        raise UsageError(f"{name} should be one address, and came out as {value!r}{advice}")
    return value


def whole_number(name: str, value: Any) -> int | None:
    """An argument that a template may have turned into text."""
    if value in (None, "", "None"):
        return None
    try:
        return int(value)
    except (TypeError, ValueError):
        raise UsageError(f"{name} must be a whole number, not {value!r}") from None
