import asyncio
import threading
import time


def first_event(path, deadline):
    from airflow_gpkg_quality.triggers.waiting import GpkgWatchTrigger

    settings = {"path": str(path), "settle_seconds": 0, "stalled_seconds": 60}
    _, arguments = GpkgWatchTrigger("InboxWatch", settings, 0, deadline).serialize()
    return anext(GpkgWatchTrigger(**arguments).run())


def test_storage_that_hangs_stops_neither_the_event_loop_nor_the_deadline(airflow, path, monkeypatch):
    from airflow_gpkg_quality.triggers.inbox import InboxWatch

    answers, ended = threading.Event(), []
    monkeypatch.setattr(InboxWatch, "look", lambda self: ended.append(answers.wait(30)))

    async def wait():
        event = await first_event(path, time.time() + 0.3)
        assert not ended
        answers.set()
        return event.payload

    assert asyncio.run(wait())["status"] == "timeout"


def test_a_fault_wakes_the_task(airflow, tmp_path):
    async def wait():
        return (await first_event(tmp_path, time.time() + 60)).payload

    event = asyncio.run(wait())
    assert event["status"] == "error"
    assert "is a folder" in event["message"]
