"""How a task ends early: when Airflow stops it, or when its verdict fails it."""

from __future__ import annotations

import sys
from typing import Any

import structlog
from airflow.sdk.exceptions import AirflowFailException


class TaskStopped(BaseException):
    """Airflow told the task to stop. It is no `Exception`, so that no handler on the way out goes on."""


class VerdictFailure(AirflowFailException):
    """The data failed and the code did not, so Airflow logs the message and no traceback."""

    def __init__(self, message: str) -> None:
        super().__init__(message)
        processors = structlog.get_config()["processors"]
        if _without_traceback not in processors:
            processors.insert(0, _without_traceback)


def _without_traceback(logger: Any, method: str, event: dict[str, Any]) -> dict[str, Any]:
    """Airflow fails a task only by an exception, and has no setting to leave its traceback out."""
    if event.get("event") == "Task failed with exception" and isinstance(sys.exception(), VerdictFailure):
        return event | {"event": str(sys.exception()), "exc_info": None}
    return event
