import shutil
import sqlite3
from contextlib import closing

import pytest

from airflow_gpkg_quality.api import make_request
from airflow_gpkg_quality.errors import InputBusyError
from airflow_gpkg_quality.gate.release import keep_in_quarantine
from airflow_gpkg_quality.gate.scan import examine
from airflow_gpkg_quality.manifest import Run
from airflow_gpkg_quality.storage import locate
from tests.builder import build

pytestmark = pytest.mark.parametrize("store", ["local", "moto"], indirect=True)
KINDS = ["plain", "sampled", "wal mode", "wal"]


def deliver(delivery, scratch, kind, count):
    """Put a delivery of that kind in place, and return its files by name."""
    path = build(scratch / f"{count}.gpkg", count)
    with closing(sqlite3.connect(path, isolation_level=None)) as writer:
        if kind.startswith("wal"):
            writer.executescript("PRAGMA journal_mode=WAL; CREATE TABLE notes (note)")
        if kind == "wal":
            delivery.beside("-wal").upload(path.with_name(f"{path.name}-wal"))
            path = shutil.copy(path, scratch / "open.gpkg")
    delivery.upload(path)
    return contents(delivery.parent)


def contents(folder):
    return {file.name: file.read_bytes() for file in folder.glob("parcels.gpkg*")}


def judge(delivery, kind):
    request = make_request(None, run=Run(id="1"), sample=2 if kind == "sampled" else None, workers=1)
    with examine(delivery, request) as examination:
        return examination.result


def keep(judgement, into):
    keep_in_quarantine(judgement.report, into, judgement)
    return [contents(folder) for folder in into.glob("*/*")]


@pytest.mark.parametrize("kind", KINDS)
def test_only_the_delivery_that_was_judged_is_kept(store, tmp_path, kind):
    delivery, held, late = (locate(store) / name for name in ("in/parcels.gpkg", "held", "late"))
    first, judgement = deliver(delivery, tmp_path, kind, 3), judge(delivery, kind)
    assert keep(judgement, held) == [first]

    second = deliver(delivery, tmp_path, kind, 4)
    with pytest.raises(InputBusyError, match="only the results"):
        keep(judgement, late)
    assert [file.name for file in late.glob("*/*/*")] == ["report.json"]
    assert keep(judgement, held) == [first]
    assert keep(judge(delivery, kind), held) in ([first, second], [second, first])

    delivery.delete()
    with pytest.raises(InputBusyError, match="only the results"):
        keep(judgement, late)


def test_a_journal_that_came_after_the_check_is_no_evidence(store, tmp_path):
    delivery = locate(store) / "in" / "parcels.gpkg"
    files, judgement = deliver(delivery, tmp_path, "plain", 3), judge(delivery, "plain")
    delivery.beside("-wal").write_bytes(b"later commits")
    assert keep(judgement, locate(store) / "held") == [files]
