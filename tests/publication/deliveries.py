"""Judged deliveries, and publishers in processes of their own that can be stopped at any step."""

import hashlib
import multiprocessing
import os
import sys
import time
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path

import psutil

from airflow_gpkg_quality.errors import GpkgQualityError
from airflow_gpkg_quality.manifest import LayerManifest, Manifest, Run
from airflow_gpkg_quality.publication import Destination, lease

SHORT_LEASE = 0.3
CHANGING_EVENTS = {"os.rename", "os.link", "os.remove", "os.mkdir"}

_processes = multiprocessing.get_context("forkserver")
_processes.set_forkserver_preload([__name__, "s3fs", "pytest"])


@dataclass(frozen=True)
class Delivery:
    path: Path
    data: bytes
    manifest: Manifest

    @property
    def sha256(self):
        return self.manifest.sha256

    def publish(self, destination, **options):
        if "baseline_sha256" not in options:
            options["baseline_sha256"] = destination.baseline().sha256
        return destination.publish(self.path, self.manifest, **options)

    def by(self, run):
        return Delivery(self.path, self.data, self.manifest.model_copy(update={"run": run}))


def day(number):
    return Run(id=f"day {number}", at=datetime(2020, 1, 1, tzinfo=UTC) + timedelta(days=number))


def judged(path, count):
    """The file as a run on day `count` judged it."""
    data = path.read_bytes()
    manifest = Manifest(
        sha256=hashlib.sha256(data).hexdigest(),
        bytes=len(data),
        run=day(count),
        checkers={"airflow_gpkg_quality": "0"},
        layers={"parcels": LayerManifest(count=count)},
    )
    return Delivery(path, data, manifest)


def counts(manifests):
    return [manifest.layers["parcels"].count for manifest in manifests]


def files_under(address):
    """Relative names, with the hashes and numbers in the state folder left out."""
    found = []
    for child in address.children():
        if child.stat().is_folder:
            found += [child.name if name[0] in "0123456789abcdef" else name for name in files_under(child)]
        else:
            found.append(child.name)
    return sorted(found)


def publish(delivery, url, baseline_sha256):
    return delivery.publish(Destination(url), baseline_sha256=baseline_sha256)


def roll_back(url, run):
    return Destination(url).rollback(run=run)


def wait_until(instant):
    time.sleep(max(0, instant - time.time()))


class Child:
    """Runs `action()` in a real process, after `prepare()`."""

    def __init__(self, action, prepare=None):
        self._answers, answer = _processes.Pipe(duplex=False)
        self.process = _processes.Process(target=_run, args=(action, prepare, dict(os.environ), answer))
        self.process.start()
        answer.close()

    def stopped(self):
        """Wait until the process has stopped itself, or has finished without."""
        while not self._answers.poll(0.02):
            with suppress(psutil.NoSuchProcess):
                if psutil.Process(self.process.pid).status() == psutil.STATUS_STOPPED:
                    return True
        return False

    def outcome(self):
        """The outcome, the error's message, or None if the process was killed."""
        try:
            assert self._answers.poll(120), "the publisher hangs"
            return self._answers.recv()
        except EOFError:
            self.process.join()
            assert self.process.exitcode < 0, "the publisher crashed"
            return None
        finally:
            self.process.kill()
            self.process.join()


def _run(action, prepare, environment, answer):
    os.environ.update(environment)
    if prepare:
        prepare()
    try:
        answer.send(action().outcome)
    except GpkgQualityError as error:
        answer.send(str(error))


def signal_at_step(step, signal):
    """Send `signal` to this process just before its `step`th change to a filesystem or to S3."""
    remaining = [step]

    def count():
        remaining[0] -= 1
        if remaining[0] == 0:
            os.kill(os.getpid(), signal)

    def on_event(event, arguments):
        if event == "os.mkdir" and os.path.exists(arguments[0]):
            return
        if event in CHANGING_EVENTS or (event == "open" and arguments[2] & os.O_CREAT):
            count()

    if "AWS_ENDPOINT_URL" not in os.environ:
        sys.addaudithook(on_event)
        return
    import s3fs

    call = s3fs.S3FileSystem._call_s3

    async def counted(self, method, *arguments, **options):
        if not method.startswith(("get", "head", "list")):
            count()
        return await call(self, method, *arguments, **options)

    s3fs.S3FileSystem._call_s3 = counted
    lease.LEASE_SECONDS = 600  # No heartbeats, so that steps keep their numbers.
