import json
import os
import re

import pytest

from airflow_gpkg_quality import api
from airflow_gpkg_quality.errors import StorageError, UsageError
from airflow_gpkg_quality.storage import locate, resolve_urls_with
from tests.builder import build

DENIED = (403, "AccessDenied")


def publish(source, destination):
    return api.publish(source, destination).publication.status


@pytest.mark.parametrize(
    ("server", "copy"),
    [
        *(("moto", copy) for copy in ("whole", "in parts", "denied")),
        *(pytest.param("ceph", copy, marks=pytest.mark.services) for copy in ("whole", "in parts")),
    ],
)
def test_the_owners_headers_stay_and_the_suppliers_do_not_arrive(
    request, server, copy, tmp_path, monkeypatch
):
    if server == "ceph":
        bucket = request.getfixturevalue("ceph").use(monkeypatch)
    else:
        watched = request.getfixturevalue("watched_s3")
        bucket = watched.bucket

        def refuse(asked):
            needs_tag_rights = "tagging" in asked.args or "x-amz-tagging" in asked.headers
            return (
                needs_tag_rights or (copy == "denied" and "x-amz-copy-source" in asked.headers)
            ) and DENIED

    if copy == "in parts":
        monkeypatch.setattr("s3fs.core.MANAGED_COPY_THRESHOLD", 1000)

    def call(method, key, **options):
        import fsspec

        return fsspec.filesystem("s3").call_s3(method, Bucket=bucket[5:], Key=key, **options)

    old, new = (build(tmp_path / f"{rows}.gpkg", rows).read_bytes() for rows in (100, 101))
    owners = {"ContentType": "application/geopackage+sqlite3", "CacheControl": "no-cache"}
    call("put_object", "p.gpkg", Body=old, Metadata={"licence": "open", "md5chksum": "old"}, **owners)
    suppliers = {"ContentType": "text/html", "ContentDisposition": "attachment; filename=draft.gpkg"}
    call(
        "put_object", "in.gpkg", Body=new, Tagging="expire=7d", Metadata={"by": "jo@example.org"}, **suppliers
    )
    if server == "moto":
        watched.refuse = refuse
    assert publish(f"{bucket}/in.gpkg", f"{bucket}/p.gpkg") == "published"
    if server == "moto":
        watched.refuse = lambda asked: None
    found = call("head_object", "p.gpkg")
    assert found.items() >= (owners | {"Metadata": {"licence": "open"}}).items()
    assert "ContentDisposition" not in found
    assert call("get_object_tagging", "p.gpkg")["TagSet"] == []
    assert locate(f"{bucket}/p.gpkg").read_bytes() == new


def test_a_streamed_copy_stops_when_its_original_is_deleted(watched_s3, monkeypatch):
    staged, file = locate(watched_s3.bucket) / "staged", locate(watched_s3.bucket) / "file"
    staged.write_bytes(b"stale")
    watched_s3.refuse = lambda asked: "x-amz-copy-source" in asked.headers and DENIED
    monkeypatch.setattr(staged, "chunks", lambda: staged.delete() or [b"stale"])
    with pytest.raises(StorageError, match="changed or removed"):
        staged.copy_to(file)
    assert not file.exists()


def test_an_inbox_with_only_get_object_is_checked(watched_s3, path):
    file = locate(watched_s3.bucket) / "p.gpkg"
    file.upload(build(path))
    watched_s3.refuse = lambda asked: not asked.path.endswith("/p.gpkg") and DENIED
    assert api.check(str(file)).passed
    with pytest.raises(StorageError, match="right to list"):
        api.check(f"{watched_s3.bucket}/absent.gpkg")


def test_a_journal_that_is_listed_and_cannot_be_read_stops_the_check(watched_s3, path):
    file = locate(watched_s3.bucket) / "p.gpkg"
    file.upload(build(path))
    file.beside("-wal").write_bytes(b"commits")
    watched_s3.refuse = lambda asked: asked.path.endswith("-wal") and DENIED
    with pytest.raises(StorageError, match="may hold changes"):
        api.check(str(file))


def test_each_write_gets_over_a_conflict_and_uploads_need_not_be_listed(watched_s3, path):
    seen = set()

    def refuse(asked):
        if asked.method == "GET" and "uploads" in asked.args:
            return 501, "NotImplemented"
        if asked.method == "PUT" and "partNumber" not in asked.args and asked.path not in seen:
            seen.add(asked.path)
            return 409, "ConditionalRequestConflict"
        return None

    watched_s3.refuse = refuse
    assert publish(build(path), f"{watched_s3.bucket}/p.gpkg") == "published"
    assert any("/ledger/" in key for key in seen)


@pytest.mark.parametrize("lost", ["the next look", "every later request", "the copy's answer"])
def test_a_publication_that_was_made_is_reported_as_made(watched_s3, path, lost, monkeypatch):
    from airflow_gpkg_quality.storage.clients import S3Client

    copy = S3Client.copy

    def copy_and_fail(self, source, target, headers):
        copy(self, source, target, headers)
        if lost == "the copy's answer":
            raise ConnectionResetError
        watched_s3.refuse = lambda asked: (
            (lost == "every later request" or asked.path.endswith("/p.gpkg")) and (400, "ExpiredToken")
        )

    monkeypatch.setattr(S3Client, "copy", copy_and_fail)
    assert publish(build(path), f"{watched_s3.bucket}/p.gpkg") == "published"
    watched_s3.refuse = lambda asked: None
    assert locate(f"{watched_s3.bucket}/p.gpkg").read_bytes() == path.read_bytes()


def test_a_refused_commit_is_reported_as_failed(watched_s3, path):
    watched_s3.refuse = lambda asked: (
        asked.method in ("PUT", "POST") and asked.path.endswith("/p.gpkg") and DENIED
    )
    with pytest.raises(StorageError, match="failed"):
        publish(build(path), f"{watched_s3.bucket}/p.gpkg")


@pytest.mark.usefixtures("airflow_process")
def test_published_files_lists_each_folder_once(watched_s3):
    from airflow_gpkg_quality.operators.listing import published_files

    root = locate(watched_s3.bucket) / "maps"
    files = [root / f"{name}.gpkg" for name in ("R&D_key=1/a", "R&D_key=1/deep/b", *"cdefg")]
    for file in (*files, root / ".c.gpkg.state/versions/old.gpkg", root / "gone.manifest.json"):
        file.write_bytes(b"x")
    watched_s3.requests.clear()
    assert published_files(str(root)) == sorted(map(str, [*files, root / "gone.gpkg"]))
    assert len(watched_s3.requests) == 3
    watched_s3.requests.clear()
    assert (root.glob("*/*.gpkg"), len(watched_s3.requests)) == (files[:1], 2)


def signing_keys(watched, url):
    watched.requests.clear()
    locate(url).exists()
    return {re.search("Credential=([^/]+)", asked.headers["Authorization"])[1] for asked in watched.requests}


@pytest.mark.usefixtures("airflow_process")
def test_a_misspelt_connection_is_refused_and_a_changed_one_is_used(watched_s3, monkeypatch):
    pytest.importorskip("airflow.providers.amazon")
    from airflow.sdk import ObjectStoragePath

    url = watched_s3.bucket.replace("://", "://rotating@") + "/a"
    with pytest.raises(UsageError, match="'rotating', which does not exist"):
        locate(ObjectStoragePath(url)).exists()
    resolve_urls_with(ObjectStoragePath)
    with pytest.raises(UsageError, match="'rotating', which does not exist"):
        locate(url).exists()
    for key in ("FIRST", "SECOND"):
        extra = {"endpoint_url": os.environ["AWS_ENDPOINT_URL"]}
        settings = {"conn_type": "aws", "login": key, "password": "not-a-secret", "extra": extra}
        monkeypatch.setenv("AIRFLOW_CONN_ROTATING", json.dumps(settings))
        resolve_urls_with(ObjectStoragePath)
        assert signing_keys(watched_s3, url) == {key}


def test_a_rewritten_credentials_file_is_used(watched_s3, tmp_path, monkeypatch):
    for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"):
        monkeypatch.delenv(name)
    monkeypatch.setenv("AWS_SHARED_CREDENTIALS_FILE", str(file := tmp_path / "credentials"))
    for time, key in enumerate(("FIRST", "SECOND")):
        file.write_text(f"[default]\naws_access_key_id={key}\naws_secret_access_key=not-a-secret\n")
        os.utime(file, (time, time))
        assert signing_keys(watched_s3, f"{watched_s3.bucket}/a") == {key}
