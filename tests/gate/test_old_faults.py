"""What a steward is told about faults and warnings that are published already."""

import logging
import shlex

import pytest
import shapely

from airflow_gpkg_quality import publish
from airflow_gpkg_quality.cli.main import main
from airflow_gpkg_quality.manifest import Override
from airflow_gpkg_quality.reports.text import log_records, render_text
from airflow_gpkg_quality.reports.wording import old_warnings
from tests.builder import build, contract, square

pytestmark = pytest.mark.usefixtures("unforked")


def bowtie(number, noise=0.0):
    a, b, c, d, _ = shapely.get_coordinates(square(number)) + noise
    return shapely.Polygon([a, c, b, d])


def delivery(path, *others, count=40):
    return build(path, [*map(square, range(count)), *others])


@pytest.mark.parametrize(
    "terms",
    [
        None,
        "name: p  # Kept.\nlayers: {parcels: {class: footprints}}",
        "name: p  # Kept.\nwaivers:\n  # Old.\n  - {rule: geometry.present, id: 1, reason: x}\nversion: 2\n",
    ],
)
def test_the_printed_command_waives_the_old_polygons_and_no_new_one(tmp_path, monkeypatch, terms):
    monkeypatch.chdir(tmp_path)
    out, file = tmp_path / "our maps" / "parcels.gpkg", terms and tmp_path / "c.yaml"
    if file:
        file.write_text(terms)
    publish(delivery(tmp_path / "a.gpkg", bowtie(41)), out, file, override="first")
    same = delivery(tmp_path / "b.gpkg", bowtie(41, 1e-10), count=41)
    worse = delivery(tmp_path / "c.gpkg", bowtie(41), bowtie(42))
    assert "invalid; it is the same as in the published file" in render_text(publish(same, out, file))
    text = render_text(publish(worse, out, file))
    assert "invalid; 1 of them is the same as in the published file" in text

    assert main(shlex.split(text.partition(": gpkg-quality ")[2].splitlines()[0])) == 0
    assert "# Kept." in file.read_text() if file else "publish with --contract parcels.waivers.yaml" in text
    file = file or "parcels.waivers.yaml"
    blocked = publish(worse, out, file)
    assert blocked.outcome == "blocked" and "published file" not in blocked.record("geometry.valid").message
    assert publish(same, out, file).outcome == "published"


def test_standing_warnings_are_folded_and_grown_ones_are_shown(tmp_path, caplog):
    out = tmp_path / "out" / "parcels.gpkg"
    assert "standing warning" not in render_text(publish(delivery(tmp_path / "a.gpkg", None), out))
    report = publish(delivery(tmp_path / "b.gpkg", None, count=41), out, report_dir=tmp_path / "report")
    with caplog.at_level(logging.INFO):
        log_records(logging.getLogger("task"), report.results, "All", old_warnings(report))
    line = "1 standing warning, no worse than in the published file: geometry.present parcels (1)"
    for text in (render_text(report), caplog.text):
        assert line in text and "have a NULL" not in text and "is NULL" not in text
    page = (tmp_path / "report" / "report.html").read_text()
    assert line in page and "<h1>Published</h1>" in page
    assert "NULL" in render_text(report, verbose=True)
    grown = render_text(publish(delivery(tmp_path / "c.gpkg", None, None), out))
    assert "standing warning" not in grown and "NULL" in grown


def test_a_refused_override_says_what_to_edit_for_a_dropped_column(path):
    terms = contract(columns={"owner": {"required": True}})
    report = publish(build(path), path.parent / "out" / "p.gpkg", terms, override=Override(reason="dropped"))
    assert report.outcome == "blocked"
    assert "edit the contract: remove layers.parcels.columns.owner" in report.publication.message
