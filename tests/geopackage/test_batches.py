from airflow_gpkg_quality.geopackage.batches import BATCH_BYTES, read_batches
from airflow_gpkg_quality.geopackage.package import open_package
from tests.builder import build


def test_large_values_after_a_run_of_nulls_do_not_swell_a_batch(path):
    photo = bytes(BATCH_BYTES // 2)
    build(path, 110, columns={"photo BLOB": [None] * 100 + [photo] * 10})
    with open_package(path) as package:
        batches = read_batches(package.connection, package.catalogue.layers[0], ["photo"])
        assert [batch.values("photo").count for batch in batches] == [2] * 5
