"""The trigger of both sensors. It only wakes the task, which then looks for itself."""

from __future__ import annotations

import asyncio
import time
from collections.abc import AsyncIterator
from typing import Any

from airflow.triggers.base import BaseTrigger, TriggerEvent

from airflow_gpkg_quality.operators.base import core_calls
from airflow_gpkg_quality.triggers.inbox import InboxWatch
from airflow_gpkg_quality.triggers.publication import PublicationWatch
from airflow_gpkg_quality.triggers.watch import Watch, WatchResult

_WATCHES: dict[str, type[Watch]] = {"InboxWatch": InboxWatch, "PublicationWatch": PublicationWatch}


class GpkgWatchTrigger(BaseTrigger):
    """Fires when the watch finds something, when looking fails, or at `deadline` (seconds since 1970)."""

    def __init__(self, kind: str, settings: dict[str, Any], interval: float, deadline: float) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.kind, self.settings, self.interval, self.deadline = kind, settings, interval, deadline

    def serialize(self) -> tuple[str, dict[str, Any]]:
        arguments = {name: getattr(self, name) for name in ("kind", "settings", "interval", "deadline")}
        return f"{type(self).__module__}.{type(self).__name__}", arguments

    async def run(self) -> AsyncIterator[TriggerEvent]:
        try:
            async with asyncio.timeout(self.deadline - time.time()):
                await self._wait()
            event = {"status": "found"}
        except TimeoutError:
            event = {"status": "timeout"}
        except Exception as error:
            event = {"status": "error", "message": str(error)}
        yield TriggerEvent({**event, "deadline": self.deadline})  # type: ignore[no-untyped-call]

    async def _wait(self) -> None:
        logged: tuple[str, ...] = ()
        while True:
            # The task has just looked. Sleeping first also slows a task that keeps disagreeing with us.
            await asyncio.sleep(self.interval)
            result = await asyncio.to_thread(self._look, logged)
            if result.found:
                return
            logged = result.waiting

    def _look(self, logged: tuple[str, ...]) -> WatchResult:
        with core_calls():
            result = _WATCHES[self.kind](**self.settings).look()
        if result.waiting and result.waiting != logged:
            self.log.info("%s", result.describe())
        return result
