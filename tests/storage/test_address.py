import hashlib
import os
import random
import subprocess
import sys
import traceback
from concurrent.futures import ThreadPoolExecutor

import pytest

from airflow_gpkg_quality.errors import InputBusyError, StorageError, UsageError
from airflow_gpkg_quality.storage import NotFoundError, locate, resolve_urls_with
from tests.s3 import serving

ODD = "données 100% ?#[a] %20.gpkg"


def test_a_file_with_an_odd_name_is_written_found_read_and_deleted(store):
    file = locate(store) / "a b" / ODD
    assert file.stat() is None
    file.write_bytes(b"one")
    first = file.stat()
    assert (first.size, first.is_folder, file.parent.stat().is_folder) == (3, False, True)
    assert (file.name, file.parent.children()) == (ODD, [file])
    assert locate(str(file)).read_bytes() == b"one"
    file.write_bytes(b"two")
    assert file.stat().version != first.version
    file.copy_to(file.beside(".copy"))
    assert file.beside(".copy").sha256() == hashlib.sha256(b"two").hexdigest()
    file.delete()
    file.delete()
    with pytest.raises(NotFoundError, match="100%"):
        file.read_bytes()


def test_a_failed_write_leaves_the_old_file_and_nothing_else(store):
    file = locate(store) / "a"
    file.write_bytes(b"old")
    with pytest.raises(UsageError), file.writer() as write:
        write(b"new")
        raise UsageError("stop")
    assert (file.read_bytes(), file.parent.children()) == (b"old", [file])


def test_patterns_match_as_in_a_shell_and_folder_names_are_not_patterns(store):
    root = locate(store) / "in [1]"
    for name in ("p_1.gpkg", "p_2.gpkg", ".p_3.gpkg", "p_4.txt", "sub/p_5.gpkg"):
        (root / name).write_bytes(b"")
    other = locate(store) / "in 1" / "kept"
    other.write_bytes(b"")
    assert [file.name for file in root.glob("*.gpkg")] == ["p_1.gpkg", "p_2.gpkg"]
    assert root.glob("s*/p_?.gpkg") == [root / "sub" / "p_5.gpkg"]
    assert (root / "none").glob("*") == (root / "p_4.txt").children() == []
    root.delete_folder()
    assert (root.exists(), other.exists()) == (False, True)


def test_one_of_many_creates_a_file(store):
    file = locate(store) / "first"
    file.exists()
    with ThreadPoolExecutor(6) as pool:
        won = list(pool.map(lambda number: file.create(b"%d" % number), range(6)))
    assert won.count(True) == 1
    assert file.read_bytes() == b"%d" % won.index(True)


def test_a_file_of_several_parts_goes_up_and_down(store, tmp_path, monkeypatch):
    monkeypatch.setattr("airflow_gpkg_quality.storage.remote.PART_BYTES", 5 << 20)
    data = random.Random(1).randbytes(11 << 20)
    (tmp_path / "up").write_bytes(data)
    file = locate(store) / "big"
    file.upload(tmp_path / "up")
    file.copy_to(locate(tmp_path / "down"))
    assert (tmp_path / "down").read_bytes() == data
    assert file.sha256() == hashlib.sha256(data).hexdigest()


def test_a_download_brings_the_wal_and_is_removed_afterwards(s3):
    file = locate(s3) / ODD
    file.write_bytes(b"main")
    file.beside("-wal").write_bytes(b"commits")
    with file.local_file() as path:
        assert {p.name: p.read_bytes() for p in path.parent.iterdir()} == {
            ODD: b"main",
            f"{ODD}-wal": b"commits",
        }
    assert not path.parent.exists()
    with pytest.raises(NotFoundError, match="no file at"), file.beside("x").local_file():
        pass


def test_an_object_replaced_during_its_download_is_refused(s3, monkeypatch):
    import fsspec

    file = locate(s3) / "a.gpkg"
    file.write_bytes(b"one")
    filesystem = fsspec.filesystem("s3")
    get_file = filesystem.get_file
    monkeypatch.setattr(
        filesystem, "get_file", lambda *paths, **_: (get_file(*paths), file.write_bytes(b"two"))
    )
    with pytest.raises(InputBusyError, match="changed while"), file.local_file():
        pass


def test_a_write_keeps_links_and_permissions(tmp_path):
    (tmp_path / "real").write_bytes(b"old")
    (tmp_path / "real").chmod(0o640)
    (tmp_path / "link").symlink_to("real")
    locate(tmp_path / "link").write_bytes(b"new")
    assert (tmp_path / "real").read_bytes() == b"new"
    assert (tmp_path / "real").stat().st_mode & 0o777 == 0o640


def test_a_write_to_standard_output_reaches_the_pipe():
    code = "from airflow_gpkg_quality.storage import locate; locate('/dev/stdout').write_bytes(b'out')"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, check=True).stdout == b"out"


def test_every_spelling_of_a_local_path_is_the_same_address(tmp_path, monkeypatch):
    from upath import UPath

    path = tmp_path / ODD
    path.touch()
    monkeypatch.chdir(tmp_path)
    for spelling in (path, str(path), ODD, path.as_uri(), f"file://{path}", UPath(path), locate(path)):
        assert locate(spelling).local_path == path


def test_local_paths_load_no_fsspec(tmp_path):
    code = (
        "import sys; from airflow_gpkg_quality.publication import Destination;"
        f"Destination({str(tmp_path / 'a.gpkg')!r}).baseline(); assert 'fsspec' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize(
    "url",
    [
        "s3://key:hunter2@bucket/a.gpkg",
        "s3://key:hun/ter2/hunter2@bucket/a.gpkg",
        "s3://key:12/hunter2@bucket/a.gpkg",
        "https://example.org/a.gpkg?X-Amz-Signature=hunter2",
        "https://hunter2@example.org/a.gpkg",
        "abfs://container/a.gpkg?sv=2024&sig=hunter2",
    ],
)
def test_an_address_with_a_credential_is_refused_without_repeating_it(url):
    with pytest.raises(UsageError, match="connection") as refusal:
        locate(url)
    assert "hunter2" not in str(refusal.value)


@pytest.mark.parametrize(
    ("address", "cause"),
    [
        ("", "empty"),
        (None, "NoneType"),
        ("s3://", "no bucket"),
        ("s4://b/k", "s4"),
        ("s3://aws@b/k", "Airflow"),
    ],
)
def test_a_useless_address_names_its_cause(address, cause):
    with pytest.raises(UsageError, match=cause):
        locate(address).exists()


def test_a_path_object_brings_its_own_filesystem(s3, moto):
    from upath import UPath

    file = locate(UPath(f"{s3}/a.gpkg", **moto.options))
    file.write_bytes(b"one")
    assert (str(file), locate(f"{s3}/a.gpkg").read_bytes()) == (f"{s3}/a.gpkg", b"one")
    assert file.is_same_file(locate(f"{s3}/a.gpkg"))


def test_a_connection_in_a_url_goes_to_the_registered_class(s3, moto):
    asked = []

    class Connected:
        def __init__(self, url):
            asked.append(url)
            self.fs = moto.filesystem()

    url = s3.replace("://", "://lake@")
    resolve_urls_with(Connected)
    try:
        file = locate(f"{url}/a") / "b?c"
        assert (asked, str(file)) == ([], f"{url}/a/b?c")
        file.write_bytes(b"one")
    finally:
        resolve_urls_with(None)
    assert (asked, locate(f"{s3}/a/b?c").read_bytes()) == ([f"{url}/"], b"one")


def test_a_clients_error_comes_out_without_credentials(s3, moto, monkeypatch):
    import fsspec

    signed = "http://127.0.0.1/b?Signature=" + "hunter" + "2"

    def fail(path):
        raise RuntimeError(f"bad key {moto.key}:{os.environ['AWS_SECRET_ACCESS_KEY']} at {signed}")

    monkeypatch.setattr(fsspec.filesystem("s3"), "cat_file", fail)
    with pytest.raises(StorageError, match="bad key") as failure:
        (locate(s3) / "a").read_bytes()
    shown = "".join(traceback.format_exception(failure.value))
    assert [secret for secret in (moto.key, moto.secret, "hunter2") if secret in shown] == []


@pytest.mark.services
def test_a_wrong_key_is_an_error_and_not_a_missing_file(ceph, monkeypatch):
    from upath import UPath

    path = UPath(f"{ceph.use(monkeypatch)}/a", **{**ceph.options, "secret": "a-mistyped-secret"})
    for action in (locate(path).stat, locate(path).children, locate(path).read_bytes):
        with pytest.raises(StorageError) as failure:
            action()
        assert not isinstance(failure.value, NotFoundError)
        assert "a-mistyped-secret" not in str(failure.value)


@pytest.mark.parametrize(
    "url",
    [
        "s3://inbox/R&D_key=1/a&token=2.gpkg",
        "s3://arn:aws:s3:eu-west-2:123456789012:accesspoint/inbox/a@2x.gpkg",
        "abfss://data@account.dfs.core.windows.net/a.gpkg",
    ],
)
def test_an_ordinary_address_is_not_taken_for_a_credential(url):
    assert str(locate(url)) == url


def test_an_azure_container_is_not_taken_for_a_connection(monkeypatch):
    asked = []
    monkeypatch.setattr("fsspec.core.url_to_fs", lambda url: (asked.append(url), None))
    resolve_urls_with(lambda url: pytest.fail(f"{url} went to Airflow"))
    file = locate("abfss://data@account.dfs.core.windows.net/a.gpkg")
    assert file.shares_store_with(file)
    assert asked == ["abfss://data@account.dfs.core.windows.net/"]


@pytest.mark.usefixtures("airflow_process")
def test_a_task_reads_a_scheme_for_which_airflow_has_no_provider():
    from airflow.sdk import ObjectStoragePath

    locate("memory://maps/a").write_bytes(b"one")
    resolve_urls_with(ObjectStoragePath)
    assert b"".join(locate("memory://maps/a").chunks()) == b"one"


def test_a_file_on_a_web_server_is_found_and_read(tmp_path):
    from werkzeug.exceptions import NotFound
    from werkzeug.utils import send_file

    def serve(environ, start_response):
        answer = send_file(tmp_path / "a", environ) if environ["PATH_INFO"] == "/a" else NotFound()
        return answer(environ, start_response)

    (tmp_path / "a").write_bytes(b"one")
    with serving(serve) as url, locate(f"{url}/a").local_file() as copy:
        assert copy.read_bytes() == b"".join(locate(f"{url}/a").chunks()) == b"one"
        assert not locate(f"{url}/b").exists()
