"""A zip that holds one GeoPackage is a delivery, and a destination that ends in .zip is published as one."""

import hashlib
import os
import sqlite3
from contextlib import closing
from pathlib import Path
from zipfile import ZIP_BZIP2, ZIP_DEFLATED, ZipFile, ZipInfo

import pyogrio
import pytest

from airflow_gpkg_quality import check, limits, publish
from airflow_gpkg_quality.cli.main import main
from airflow_gpkg_quality.errors import InputBusyError, UsageError
from airflow_gpkg_quality.gate import target
from airflow_gpkg_quality.gate.rollback import roll_back
from airflow_gpkg_quality.publication import Destination
from airflow_gpkg_quality.storage import locate
from airflow_gpkg_quality.triggers.inbox import InboxWatch
from tests.builder import build, contract, edit

PHOTOS = contract(attachments={"photo": {"publish": True, "severity": "warning"}})


@pytest.fixture(autouse=True)
def in_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def parcels(count=40):
    path = Path(f"{count}.gpkg")
    return path if path.exists() else build(path, count, columns={"id INTEGER": range(count)})


def survey(*photos):
    Path("survey").mkdir(exist_ok=True)
    return build(Path("survey/s.gpkg"), len(photos), columns={"photo TEXT": photos})


def zipped(members, name="delivery.zip", method=ZIP_DEFLATED):
    with ZipFile(name, "w", method) as archive:
        for member, content in members.items():
            archive.writestr(member, content.read_bytes() if isinstance(content, Path) else content)
    return Path(name)


def members_of(path):
    with ZipFile(path) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def outcome(source, destination="out/parcels.zip", terms=None, **options):
    return publish(source, destination, terms, workers=1, **options).publication.status


def refusal(path):
    report = check(path, workers=1)
    assert [record.rule for record in report.blocking] == ["file.readable"]
    return report.blocking[0].message


@pytest.mark.parametrize("name", ["p.gpkg", "a/b/P.GPKG", "a\\p.gpkg", "../../p.gpkg", "/p.gpkg"])
def test_the_one_geopackage_is_judged_and_published_wherever_it_lies(name):
    delivery = zipped({"__MACOSX/p.gpkg": "x", "a/._p.gpkg": "x", name: parcels(), "README.txt": "Hello"})
    report = check(delivery, contract(feature_count=41), workers=1)
    assert [record.rule for record in report.blocking] == ["layer.feature_count"]
    assert outcome(delivery, "out/parcels.gpkg") == "published"
    assert Path("out/parcels.gpkg").read_bytes() == parcels().read_bytes()
    assert Destination("out/parcels.gpkg").verify().ok
    assert sorted(os.listdir()) == ["40.gpkg", "delivery.zip", "out"]


def test_commits_in_a_zipped_journal_count():
    with closing(sqlite3.connect(parcels())) as db:
        db.executescript("PRAGMA journal_mode = WAL; UPDATE gpkg_contents SET description = 'late'")
        delivery = zipped({"p.gpkg": parcels(), "p.gpkg-wal": Path("40.gpkg-wal")})
    report = publish(delivery, "out/p.zip", workers=1)
    assert report.record("file.sidecar").message.count("p.gpkg-wal")
    assert b"late" in members_of("out/p.zip")["p.gpkg"]


def test_a_zip_that_is_no_delivery_is_refused_with_the_cause(monkeypatch):
    assert "2 GeoPackages ('a.gpkg', 'b/a.gpkg')" in refusal(zipped({"a.gpkg": "", "b/a.gpkg": ""}))
    assert "no GeoPackage (no file that ends in .gpkg), only 'a.shp'" in refusal(zipped({"a.shp": ""}))
    assert "no GeoPackage" in refusal(zipped({}))
    assert "'a.gpkg' in the zip: it is not a GeoPackage but JSON" in refusal(zipped({"a.gpkg": "{}"}))
    assert "compressed with bzip2" in refusal(zipped({"a.gpkg": parcels()}, method=ZIP_BZIP2))
    assert "ends in .zip" in refusal(zipped({"a.gpkg": parcels()}, "named.gpkg"))

    whole = (delivery := zipped({"a.gpkg": parcels()})).read_bytes()
    delivery.write_bytes(whole[:-30])
    assert "truncated" in refusal(delivery)
    delivery.write_bytes(whole[:900] + bytes(8) + whole[908:])
    assert "the zip is damaged" in refusal(delivery)

    monkeypatch.setattr(limits, "MEGABYTE", 1024)
    assert "past the limit of" in refusal(zipped({"a.gpkg": bytes(4 << 20)}))


def test_the_other_commands_read_zips(capsys):
    old, new = (str(zipped({"p.gpkg": parcels(count)}, f"{count}.zip")) for count in (40, 10))
    assert main(["describe", old]) == main(["init", old]) == main(["check", old, "--report", "report"]) == 0
    assert main(["check", new, "--baseline", old]) == 1
    capsys.readouterr()
    main(["diff", old, new, "--gpkg", "changes.zip"])
    assert "30" in capsys.readouterr().out
    assert [*members_of("changes.zip")] == ["changes.gpkg"]


@pytest.mark.parametrize("name", ["parcels.zip", "parcels.gpkg.zip"])
def test_a_published_zip_holds_the_judged_bytes_and_opens_in_gdal(name):
    report = publish(zipped({"x/y.gpkg": parcels(), "x/secret.txt": "no"}), f"out/{name}", workers=1)
    published = Path("out", name)
    assert members_of(published) == {"parcels.gpkg": parcels().read_bytes()}
    assert pyogrio.read_info(published)["features"] == 40
    assert (report.dataset, report.manifest.bytes) == ("parcels", published.stat().st_size)
    assert report.manifest.sha256 == hashlib.sha256(published.read_bytes()).hexdigest()
    assert check(published, verify=True, workers=1).passed
    with ZipFile(published, "a") as archive:
        archive.writestr("added.txt", "")
    assert [record.rule for record in check(published, verify=True, workers=1).blocking] == ["file.manifest"]


def test_a_zip_destination_has_drift_sameness_and_rollback():
    assert outcome(parcels()) == "published"
    first = Path("out/parcels.zip").read_bytes()
    assert outcome(parcels(4)) == "blocked"
    edit(parcels(), "UPDATE gpkg_contents SET last_change = '2027-01-01T00:00:00.000Z'")
    assert outcome(zipped({"again.gpkg": parcels(), "note.txt": "x"})) == "unchanged"
    assert outcome(parcels(), sample=5, publish_sampled=True) == "unchanged"
    report = publish(parcels(41), "out/parcels.zip", workers=1)
    assert (report.outcome, report.warnings) == ("published", [])
    roll_back(Destination("out/parcels.zip"))
    assert Path("out/parcels.zip").read_bytes() == first
    assert outcome(parcels(41)) == "blocked"


def test_a_zip_from_before_the_gate_is_a_baseline_and_can_be_restored():
    Path("out").mkdir()
    before = zipped({"old/p.gpkg": parcels(), "licence.txt": "x"}, "out/parcels.zip").read_bytes()
    assert (outcome(parcels(4)), outcome(parcels(41))) == ("blocked", "published")
    roll_back(Destination("out/parcels.zip"), hashlib.sha256(before).hexdigest())
    assert Path("out/parcels.zip").read_bytes() == before


def test_a_dated_zip_is_compared_with_the_earlier_release():
    assert outcome(parcels(), "out/p_2027-01-01.zip") == "published"
    assert outcome(parcels(4), "out/p_2027-01-02.zip") == "blocked"


def test_a_file_that_shrinks_past_the_limit_is_published_in_a_zip_that_can_be_read(monkeypatch):
    monkeypatch.setattr(limits, "most_unzipped_bytes", lambda size: 2 * size)
    assert outcome(parcels()) == "published"
    assert check("out/parcels.zip", workers=1).passed


@pytest.mark.parametrize("is_zipped", [False, True])
def test_only_the_attachments_under_the_folder_are_published(is_zipped):
    file = survey("DCIM\\é.jpg", "./DCIM/é.jpg", "../outside.jpg", "link.jpg", "gone.jpg", "s.gpkg", None)
    Path("survey/DCIM").mkdir()
    for name in ("survey/DCIM/é.jpg", "survey/DCIM/unnamed.jpg", "outside.jpg"):
        Path(name).write_text("photo")
    Path("survey/link.jpg").symlink_to("../outside.jpg")
    delivery = file
    if is_zipped:
        link = ZipInfo("survey/link.jpg")
        link.external_attr = 0o120777 << 16
        others = dict.fromkeys(["survey/DCIM/e\u0301.jpg", "survey/DCIM/unnamed.jpg", "outside.jpg"], "photo")
        delivery = zipped({"survey/s.gpkg": file, link: "../outside.jpg", **others})
        Path("gone.jpg").write_text("beside the zip, not in it")
    report = publish(delivery, "out/s.zip", PHOTOS, workers=1)
    assert report.record("attachment.exists").fids == (3, 4, 5, 6)
    assert members_of("out/s.zip") == {"s.gpkg": file.read_bytes(), "DCIM/é.jpg": b"photo"}
    assert check("out/s.zip", PHOTOS, workers=1).record("attachment.exists").fids == (3, 4, 5, 6)


def test_a_new_photo_is_new_data_and_a_sample_leaves_none_out():
    names = [f"{number}.jpg" for number in range(20)]
    file = survey(*names)
    for name in names:
        Path("survey", name).write_text("old")
    assert outcome(file, terms=PHOTOS, sample=2, publish_sampled=True) == "published"
    assert len(members_of("out/parcels.zip")) == 21
    assert outcome(file, terms=PHOTOS) == "unchanged"
    Path("survey/7.jpg").write_text("new")
    assert outcome(file, terms=PHOTOS) == "published"
    assert members_of("out/parcels.zip")["7.jpg"] == b"new"
    assert outcome(file, terms=contract(attachments={"photo": True})) == "published"
    assert [*members_of("out/parcels.zip")] == ["parcels.gpkg"]


def test_attachments_cannot_be_published_without_a_zip():
    with pytest.raises(UsageError, match="only a zip can carry them"):
        outcome(survey("a.jpg"), "out/s.gpkg", PHOTOS)


@pytest.mark.parametrize("changed", ["a.jpg", "s.gpkg"])
def test_what_changes_between_the_check_and_the_zip_is_not_published(monkeypatch, changed):
    file, zip_judged = survey("a.jpg"), target.zip_judged
    Path("survey/a.jpg").write_text("photo")

    def swap_then_zip(*arguments):
        Path("survey", changed).unlink()
        Path("survey", changed).symlink_to(parcels().resolve())
        return zip_judged(*arguments)

    monkeypatch.setattr(target, "zip_judged", swap_then_zip)
    with pytest.raises(InputBusyError, match="after its check began"):
        outcome(file, terms=PHOTOS)
    assert not Path("out/parcels.zip").exists()


def test_zips_and_attachments_in_s3(s3):
    inbox, destination = locate(f"{s3}/inbox"), locate(f"{s3}/out/s.zip")
    (inbox / "s.gpkg").upload(file := survey("DCIM/a.jpg"))
    (inbox / "DCIM/a.jpg").write_bytes(b"photo")
    (inbox / "s.zip").upload(zipped({"s.gpkg": file, "DCIM/a.jpg": "photo", "other.txt": ""}))
    assert outcome(inbox / "s.gpkg", destination, PHOTOS) == "published"
    assert outcome(inbox / "s.zip", destination, PHOTOS) == "unchanged"
    with destination.local_file() as path:
        assert members_of(path) == {"s.gpkg": file.read_bytes(), "DCIM/a.jpg": b"photo"}
    assert check(destination, PHOTOS, verify=True, workers=1).passed
    assert InboxWatch(f"{inbox}/*.zip", -5, 600).look().found == [f"{inbox}/s.zip"]


def test_the_sensor_waits_for_the_end_of_a_zip(tmp_path):
    nested = zipped({"a.txt": "x"}, "nested.docx")
    delivery = zipped({"note.docx": nested, "p.gpkg": parcels()}, "DELIVERY.ZIP", method=0)
    watch = InboxWatch(f"{tmp_path}/*.zip", 0, 600)
    assert watch.look().found == [str(tmp_path / delivery)]
    delivery.write_bytes(delivery.read_bytes()[:5000])
    assert "truncated" in watch.look().waiting[0]
