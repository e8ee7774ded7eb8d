import os
import re
import shutil
from datetime import timedelta

from airflow_gpkg_quality.storage import RunFolder, safe_name
from airflow_gpkg_quality.storage.run_folder import MARKER


def test_any_text_gets_a_safe_name_of_its_own():
    texts = ["", ".", "..", "../x", "a/b", "a:b", "a-b", "A-B", "é", "è", "\udcff", "x" * 999, "x" * 998]
    names = [safe_name(text) for text in texts]
    assert len({name.lower() for name in names}) == len(texts)
    assert all(re.fullmatch(r"\w[\w-]{15,80}", name, re.ASCII) for name in names)


def test_tasks_of_one_run_meet_in_one_folder(store):
    (RunFolder("parcels", "manual__12:00+00:00", store).create() / "a.json").write_bytes(b"1")
    assert (RunFolder("parcels", "manual__12:00+00:00", store).create() / "a.json").read_bytes() == b"1"
    assert not (RunFolder("roads", "manual__12:00+00:00", store) / "a.json").exists()


def test_old_runs_of_the_dataset_are_deleted(store):
    old, other = RunFolder("parcels", "1", store).create(), RunFolder("roads", "1", store).create()
    RunFolder("parcels", "2", store).create()
    assert old.address.exists()
    new = RunFolder("parcels", "3", store).create(retention=timedelta(minutes=-5))
    assert (new.address.parent.glob("*"), other.address.exists()) == ([new.address], True)


def test_retention_deletes_only_our_own_folders(tmp_path):
    old = RunFolder("parcels", "1", tmp_path / "work").create().address.local_path
    os.utime(old / MARKER, (0, 0))
    shutil.copytree(old, old.with_name("evidence"))
    outside = shutil.copytree(old, tmp_path / "outside")
    (old / "link").symlink_to(outside)
    old.with_name("theirs").mkdir()
    old.with_name("notes.txt").touch()
    new = RunFolder("parcels", "2", tmp_path / "work").create()
    assert {path.name for path in old.parent.iterdir()} == {
        "evidence",
        "theirs",
        "notes.txt",
        new.address.name,
    }
    assert (outside / MARKER).exists()


def test_the_default_is_private_to_the_user(tmp_path, monkeypatch):
    monkeypatch.delenv("GPKG_QUALITY_WORK_DIR", raising=False)
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path))
    work_dir = RunFolder("parcels", "1").create().work_dir.local_path
    assert (work_dir, work_dir.stat().st_mode & 0o777) == (tmp_path / "gpkg-quality" / "runs", 0o700)
    monkeypatch.setenv("GPKG_QUALITY_WORK_DIR", str(tmp_path / "set"))
    assert RunFolder("parcels", "1").work_dir.local_path == tmp_path / "set"
