import os
import re
import shutil
from datetime import timedelta

from airflow_gpkg_quality.storage import WorkFolder, safe_name
from airflow_gpkg_quality.storage.run_folder import MARKER


def test_any_text_gets_a_safe_name_of_its_own():
    texts = ["", ".", "..", "../x", "a/b", "a:b", "a-b", "A-B", "é", "è", "\udcff", "x" * 999, "x" * 998]
    names = [safe_name(text) for text in texts]
    assert len({name.lower() for name in names}) == len(texts)
    assert all(re.fullmatch(r"\w[\w-]{15,80}", name, re.ASCII) for name in names)


def test_tasks_of_one_run_meet_in_one_folder(store):
    (WorkFolder(store).create_run_folder("parcels", "manual__12:00+00:00") / "a.json").write_bytes(b"1")
    assert (
        WorkFolder(store).create_run_folder("parcels", "manual__12:00+00:00") / "a.json"
    ).read_bytes() == b"1"
    assert not (WorkFolder(store).create_run_folder("roads", "manual__12:00+00:00") / "a.json").exists()


def test_old_runs_of_the_dataset_are_deleted(store):
    old, other = (
        WorkFolder(store).create_run_folder("parcels", "1"),
        WorkFolder(store).create_run_folder("roads", "1"),
    )
    WorkFolder(store).create_run_folder("parcels", "2")
    assert old.exists()
    new = WorkFolder(store).create_run_folder("parcels", "3", retention=timedelta(minutes=-5))
    assert (new.parent.glob("*"), other.exists()) == ([new], True)


def test_retention_deletes_only_our_own_folders(tmp_path):
    old = WorkFolder(tmp_path / "work").create_run_folder("parcels", "1").local_path
    os.utime(old / MARKER, (0, 0))
    shutil.copytree(old, old.with_name("evidence"))
    outside = shutil.copytree(old, tmp_path / "outside")
    (old / "link").symlink_to(outside)
    old.with_name("theirs").mkdir()
    old.with_name("notes.txt").touch()
    new = WorkFolder(tmp_path / "work").create_run_folder("parcels", "2")
    assert {path.name for path in old.parent.iterdir()} == {
        "evidence",
        "theirs",
        "notes.txt",
        new.name,
    }
    assert (outside / MARKER).exists()


def test_the_default_is_private_to_the_user(tmp_path, monkeypatch):
    monkeypatch.delenv("GPKG_QUALITY_WORK_DIR", raising=False)
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path))
    work_dir = WorkFolder().create_run_folder("parcels", "1").parent.parent.local_path
    assert (work_dir, work_dir.stat().st_mode & 0o777) == (tmp_path / "gpkg-quality" / "runs", 0o700)
    monkeypatch.setenv("GPKG_QUALITY_WORK_DIR", str(tmp_path / "set"))
    assert WorkFolder().address.local_path == tmp_path / "set"
