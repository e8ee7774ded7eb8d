import time

from airflow_gpkg_quality import publish
from airflow_gpkg_quality.publication import Destination
from airflow_gpkg_quality.storage import locate
from airflow_gpkg_quality.triggers.publication import PublicationWatch
from fixtures.parcels import write_parcels


def look(destination, **options):
    return PublicationWatch(str(destination), **options).look()


def test_only_a_fresh_file_that_matches_its_manifest_will_do(store, path):
    out = f"{store}/parcels.gpkg"
    assert "Nothing is published" in look(out).describe()
    sha256 = publish(write_parcels(path, 100), out).manifest.sha256
    assert look(out, max_age_seconds=3600, full_only=True).found["sha256"] == sha256
    assert "too old" in look(out, max_age_seconds=0).describe()
    assert "too old" in look(out, since=time.time()).describe()
    locate(out).upload(write_parcels(path, 99))
    assert look(out).found is None
    assert "no longer matches its manifest" in look(out).describe()


def test_a_rollback_does_not_make_old_data_fresh(path, tmp_path):
    out = tmp_path / "out.gpkg"
    publish(write_parcels(path, 100, total=101), out)
    since = time.time()
    publish(write_parcels(path, 101), out)
    assert look(out, since=since).found
    Destination(out).rollback()
    assert look(out, since=since).found is None
    assert look(out).found["rollback"]


def test_a_sampled_publication_can_be_refused(path, tmp_path):
    out = tmp_path / "out.gpkg"
    publish(write_parcels(path, 100), out, sample=10, publish_sampled=True)
    assert look(out).found["scope"] == "sampled"
    assert "no full check" in look(out, full_only=True).describe()
