import os

import pytest

from airflow_gpkg_quality import check
from airflow_gpkg_quality.storage import locate
from tests.builder import build, contract

SOUND = ["DCIM/a.jpg", r"DCIM\a.jpg", r".\DCIM\a.jpg ", "DCIM/../DCIM//a.jpg", "notes", None, " "]
FAULTS = {
    "DCIM/b.jpg": "does not exist",
    "DCIM/A.JPG": "though 'a.jpg' does",
    "other/a.jpg": "does not exist",
    "DCIM": "not a file",
    "2030.06": "not a file",
    "notes/notes": "does not exist",
    "DCIM/": "not a file",
    "../secret.jpg": "leaves the delivery's folder",
    r"DCIM\..\..\secret.jpg": "leaves the delivery's folder",
    "../delivery/DCIM/a.jpg": "leaves the delivery's folder",
    "/DCIM/a.jpg": "absolute",
    r"C:\DCIM\a.jpg": "absolute",
    r"\\server\DCIM\a.jpg": "absolute",
    "https://example.org/a.jpg": "absolute",
    "a\0.jpg": "not a path",
    b"a.jpg": "not a path",
}


def faults(tmp_path, root, paths, setting=True):
    for name in ("DCIM/a.jpg", "notes", "2030.06/a.jpg"):
        (root / name).write_bytes(b"x")
    (root.parent / "secret.jpg").write_bytes(b"x")
    (root / "in.gpkg").upload(build(tmp_path / "in.gpkg", len(paths), columns={"photo TEXT": paths}))
    record = check(root / "in.gpkg", contract(attachments={"photo": setting})).record("attachment.exists")
    return {paths[example.fid - 1]: example.message for example in record.examples}


@pytest.mark.parametrize("remote", [False, True])
def test_each_kind_of_bad_path_is_named_and_typed_paths_pass(tmp_path, remote, request):
    root = locate(request.getfixturevalue("s3") if remote else tmp_path) / "delivery"
    found = faults(tmp_path, root, [*SOUND, *FAULTS])
    assert list(found) == list(FAULTS)
    assert all(cause in found[path] for path, cause in FAULTS.items())


def test_a_link_may_stay_inside_and_may_not_leave(tmp_path):
    root = tmp_path / "delivery"
    root.mkdir()
    links = {"in.jpg": "DCIM/a.jpg", "out.jpg": "../secret.jpg", "up": "..", "loop": "loop", "here": "."}
    for name, target in links.items():
        (root / name).symlink_to(target)
    os.mkfifo(root / "pipe.jpg")  # Opening it would hang.
    paths = ["in.jpg", "out.jpg", "up/secret.jpg", "here/../secret.jpg", "loop", "pipe.jpg"]
    found = faults(tmp_path, locate(root), paths)
    assert list(found) == paths[1:]
    assert all("through a link" in found[path] for path in paths[1:4])


def test_several_paths_in_a_cell_under_a_subfolder(tmp_path):
    setting = {"folder": "DCIM", "separator": ";"}
    found = faults(tmp_path, locate(tmp_path / "delivery"), ["a.jpg; a.jpg;", "a.jpg;b.jpg"], setting)
    assert found == {"a.jpg;b.jpg": "photo names 'b.jpg', which does not exist"}
