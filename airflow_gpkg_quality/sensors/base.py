"""What both sensors share: one way to look, whether they poke, reschedule or defer."""

from __future__ import annotations

import time
from dataclasses import asdict
from datetime import timedelta
from typing import Any

from airflow.sdk import BaseSensorOperator, Context, PokeReturnValue, conf
from airflow.sdk.exceptions import AirflowFailException, AirflowSensorTimeout

from airflow_gpkg_quality.operators.base import core_calls
from airflow_gpkg_quality.text import log_safe
from airflow_gpkg_quality.triggers.watch import Watch


class GpkgSensor(BaseSensorOperator):
    """:param deferrable: Wait in the triggerer. By default, as Airflow's `default_deferrable` says."""

    def __init__(self, *, deferrable: bool | None = None, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        by_default = conf.getboolean("operators", "default_deferrable", fallback=False)
        self.deferrable = by_default if deferrable is None else deferrable
        self._deadline: float | None = None
        self._waiting_for = ""

    def watch(self, context: Context) -> Watch:
        raise NotImplementedError

    def execute(self, context: Context) -> Any:
        if self.deferrable and self._deadline is None:
            self._deadline = time.time() + self.timeout
        try:
            return super().execute(context)
        except AirflowSensorTimeout:
            raise AirflowSensorTimeout(self._timeout_message()) from None

    def execute_complete(self, context: Context, event: dict[str, Any]) -> Any:
        """Look again: the file may have changed while this task was queued."""
        if event["status"] == "error":
            self.log.warning("The triggerer could not look: %s", log_safe(event["message"]))
        self._deadline = event["deadline"]
        return self.execute(context)

    def poke(self, context: Context) -> PokeReturnValue:
        try:
            with core_calls():
                watch = self.watch(context)
                result = watch.look()
        except AirflowFailException:
            # A bad argument never mends itself: skipping would leave each run green, with nothing judged.
            self.soft_fail = False
            raise
        if result.waiting and result.describe() != self._waiting_for:
            self._waiting_for = result.describe()
            self.log.info("%s", self._waiting_for)
        if not result.found and self._deadline is not None:
            self._defer(watch, self._deadline)
        return PokeReturnValue(bool(result.found), result.found)

    def _defer(self, watch: Watch, deadline: float) -> None:
        from airflow_gpkg_quality.triggers.waiting import GpkgWatchTrigger  # Loads the core.

        if time.time() >= deadline:
            raise AirflowSensorTimeout(self._timeout_message())
        trigger = GpkgWatchTrigger(type(watch).__name__, asdict(watch), self.poke_interval, deadline)
        self.defer(trigger=trigger, method_name="execute_complete")

    def _timeout_message(self) -> str:
        return f"Gave up after {self.timeout:g} s. {self._waiting_for}"


def seconds(name: str, duration: timedelta | float) -> float:
    number = duration.total_seconds() if isinstance(duration, timedelta) else duration
    if not isinstance(number, int | float) or number < 0:
        raise ValueError(f"{name} must be a timedelta or a number of seconds from 0 up, not {duration!r}")
    return number
