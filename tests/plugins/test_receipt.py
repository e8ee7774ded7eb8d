import os

import pytest

from airflow_gpkg_quality.errors import GpkgQualityError
from airflow_gpkg_quality.plugins.receipt import read_page, read_receipt, write_receipt
from airflow_gpkg_quality.storage import locate


def served(address, dag_id="parcels", run_id="monday"):
    return read_page(str(address), read_receipt(str(address), dag_id, run_id))


def test_only_the_page_that_the_run_wrote_is_served(store):
    page = locate(store) / "report.html"
    page.write_bytes(b"Blocked")
    with pytest.raises(GpkgQualityError, match="There is no file"):
        served(page)
    write_receipt(page, "parcels", "monday", None)
    assert served(page) == b"Blocked"
    for other in ({"dag_id": "roads"}, {"run_id": "tuesday"}):
        with pytest.raises(GpkgQualityError, match="another run"):
            served(page, **other)
    page.write_bytes(b"Published")
    with pytest.raises(GpkgQualityError, match="has changed"):
        served(page)


def test_a_pipe_is_not_read(tmp_path):
    os.mkfifo(tmp_path / "report.html.receipt.json")
    with pytest.raises(GpkgQualityError, match="There is no file"):
        served(tmp_path / "report.html")


def test_an_address_cannot_name_a_web_server(moto):
    with pytest.raises(GpkgQualityError, match="not served from http://"):
        served(f"{moto.endpoint}/report.html")
