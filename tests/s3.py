"""S3 servers on loopback: moto for quick tests, and Debian's Ceph gateway as a real one.

`moto_server()` and `ceph_server(folder)` also serve outside pytest. Give `server.environment` to clients.
"""

import os
import shutil
import subprocess
import sys
import threading
import time
import uuid
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

import pytest

from airflow_gpkg_quality.storage import locate
from fixtures.services import free_port, is_listening

CEPH_PROGRAMS = ("ceph", "ceph-mon", "ceph-osd", "monmaptool", "radosgw", "radosgw-admin")
CEPH_SETTINGS = """
[global]
fsid = {fsid}
mon host = v2:127.0.0.1:{monitor_port}
public addr = 127.0.0.1
cluster addr = 127.0.0.1
ms bind msgr1 = false
ms mon client mode = crc
auth cluster required = none
auth service required = none
auth client required = none
auth allow insecure global id reclaim = false
run dir = {folder}
admin socket =
log file = {folder}/$name.log
mon cluster log file = {folder}/cluster.log
mon data = {folder}/mon
mon data avail crit = 0
osd data = {folder}/osd
osd objectstore = memstore
memstore device bytes = 8589934592
osd pool default size = 1
osd pool default pg num = 1
osd pool default pgp num = 1
osd crush chooseleaf type = 0
paxos propose interval = 0.05
rgw data = {folder}/rgw
rgw frontends = beast endpoint=127.0.0.1:{port} tcp_nodelay=1
rgw thread pool size = 16
"""


@dataclass(frozen=True)
class Server:
    endpoint: str
    key: str = "example-access-key"
    secret: str = "example-secret-not-real"

    @property
    def environment(self):
        return {
            "AWS_ENDPOINT_URL": self.endpoint,
            "AWS_ENDPOINT_URL_S3": self.endpoint,
            "AWS_ACCESS_KEY_ID": self.key,
            "AWS_SECRET_ACCESS_KEY": self.secret,
            "AWS_DEFAULT_REGION": "us-east-1",
            "AWS_EC2_METADATA_DISABLED": "true",
            "AWS_CONFIG_FILE": os.devnull,
            "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
            "NO_PROXY": "127.0.0.1",
            "no_proxy": "127.0.0.1",
        }

    @property
    def options(self):
        """For `S3FileSystem` or `UPath`."""
        return {"endpoint_url": self.endpoint, "key": self.key, "secret": self.secret}

    def filesystem(self):
        import s3fs

        return s3fs.S3FileSystem(**self.options)

    def new_bucket(self):
        name = f"test-{uuid.uuid4().hex[:12]}"
        self.filesystem().call_s3("create_bucket", Bucket=name)
        return f"s3://{name}"

    def use(self, monkeypatch):
        """Point this process and its children at the server, and return the URL of a new bucket."""
        import s3fs

        for name, value in self.environment.items():
            monkeypatch.setenv(name, value)
        if _last_used != [self]:
            s3fs.S3FileSystem.clear_instance_cache()  # A cached client keeps its first endpoint.
            _last_used[:] = [self]
        bucket = self.new_bucket()
        locate(bucket).exists()  # New keys make a new client, which a test may be about to patch.
        return bucket


_last_used = []


@contextmanager
def _running(*command):
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    try:
        yield process
    finally:
        process.kill()
        process.wait()


def _wait_for_port(port, process, seconds=120):
    deadline = time.monotonic() + seconds
    while process.poll() is None and time.monotonic() < deadline:
        if is_listening(port):
            return
        time.sleep(0.1)
    raise RuntimeError(f"{process.args} did not start listening")


@contextmanager
def moto_server():
    port = free_port()
    with _running(sys.executable, "-m", "moto.server", "-H", "127.0.0.1", "-p", str(port)) as process:
        _wait_for_port(port, process)
        yield Server(f"http://127.0.0.1:{port}")


@contextmanager
def serving(application):
    """Run a WSGI application on a thread, and give its URL."""
    from werkzeug.serving import make_server

    server = make_server("127.0.0.1", 0, application, threaded=True)
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    try:
        yield f"http://127.0.0.1:{server.server_port}"
    finally:
        server.shutdown()


class Watched:
    """moto, with a list of its requests. `refuse` may answer a request with a status and an error code."""

    def __init__(self):
        from moto.moto_server.werkzeug_app import create_backend_app

        self.moto, self.requests, self.refuse = create_backend_app("s3"), [], lambda request: None

    def __call__(self, environ, start_response):
        from werkzeug import Request, Response

        self.requests.append(request := Request(environ))
        if not (refusal := self.refuse(request)):
            return self.moto(environ, start_response)
        request.get_data()
        body = f"<Error><Code>{refusal[1]}</Code><Message>{refusal[1]}</Message></Error>"
        return Response(body, refusal[0])(environ, start_response)


def ceph_is_installed():
    return all(map(shutil.which, CEPH_PROGRAMS))


@contextmanager
def ceph_server(folder):
    """One monitor, one in-memory OSD and the gateway. Their logs go in `folder`."""
    fsid, monitor_port, port = str(uuid.uuid4()), free_port(), free_port()
    for part in ("mon", "osd", "rgw"):
        (folder / part).mkdir(parents=True)
    settings, monitors = folder / "ceph.conf", str(folder / "monmap")
    settings.write_text(CEPH_SETTINGS.format(fsid=fsid, monitor_port=monitor_port, port=port, folder=folder))
    server = Server(f"http://127.0.0.1:{port}")

    def run(program, *arguments):
        subprocess.run([program, "-c", settings, *arguments], check=True, capture_output=True, timeout=120)

    with ExitStack() as stack:

        def start(program, *arguments):
            return stack.enter_context(_running(program, "-c", settings, "-f", *arguments))

        run(
            "monmaptool",
            "--create",
            "--fsid",
            fsid,
            "--addv",
            "a",
            f"[v2:127.0.0.1:{monitor_port}]",
            monitors,
        )
        run("ceph-mon", "--mkfs", "-i", "a", "--monmap", monitors)
        _wait_for_port(monitor_port, start("ceph-mon", "-i", "a"))
        run("ceph", "osd", "create")
        run("ceph-osd", "-i", "0", "--mkfs")
        start("ceph-osd", "-i", "0")
        keys = ("--access-key", server.key, "--secret-key", server.secret)
        run("radosgw-admin", "user", "create", "--uid=test", "--display-name=Test", *keys)
        _wait_for_port(port, start("radosgw"))
        yield server


@pytest.fixture(scope="session")
def moto():
    pytest.importorskip("s3fs")
    pytest.importorskip("moto")
    with moto_server() as server:
        yield server


@pytest.fixture(scope="session")
def ceph(tmp_path_factory):
    pytest.importorskip("s3fs")
    if not ceph_is_installed():
        pytest.skip("needs Debian's radosgw, ceph-mon and ceph-osd")
    with ceph_server(tmp_path_factory.mktemp("ceph")) as server:
        yield server


@pytest.fixture
def s3(moto, monkeypatch):
    """The URL of an empty bucket on moto."""
    return moto.use(monkeypatch)


@pytest.fixture
def watched_s3(monkeypatch):
    """A `Watched` server, with the URL of an empty bucket as its `bucket`."""
    pytest.importorskip("s3fs")
    pytest.importorskip("moto")
    with serving(watched := Watched()) as endpoint:
        # Its own key, so that no filesystem that Airflow made for another server is used.
        watched.bucket = Server(endpoint, key=f"key-{uuid.uuid4().hex}").use(monkeypatch)
        yield watched


@pytest.fixture(params=["local", "moto", pytest.param("ceph", marks=pytest.mark.services)])
def store(request, tmp_path, monkeypatch):
    """An empty folder, as text, on each kind of storage in turn."""
    if request.param == "local":
        return str(tmp_path / "store")
    return request.getfixturevalue(request.param).use(monkeypatch)
