"""Run jobs in forked processes, each under a CPU time limit.

Processes rather than threads: reading rows holds the GIL, and only a process can be stopped for
certain or survive a crash in C. `os.fork` rather than a pool from the standard library: jobs are
closures that need no pickling, and it works inside the daemon processes of Airflow's executors.
"""

from airflow_gpkg_quality.workers.jobs import (
    WORKERS_VARIABLE,
    head_start,
    in_order,
    run_isolated,
    run_jobs,
    run_together,
    worker_count,
)
from airflow_gpkg_quality.workers.process import Job, in_parent, is_worker, portable
from airflow_gpkg_quality.workers.time_limits import time_limit

__all__ = [
    "WORKERS_VARIABLE",
    "Job",
    "head_start",
    "in_order",
    "in_parent",
    "is_worker",
    "portable",
    "run_isolated",
    "run_jobs",
    "run_together",
    "time_limit",
    "worker_count",
]
