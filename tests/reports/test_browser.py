import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest
import shapely

from airflow_gpkg_quality import check
from airflow_gpkg_quality.reports.nightly import write_nightly_page
from tests.builder import build, contract
from tests.reports.scenes import CONTRACT, HOSTILE, faulty, grid, hostile, night

pytestmark = pytest.mark.browser


@pytest.fixture
def opened(visit, tmp_path):
    """Check a file and open its report. At the end, the page must have asked for nothing but itself."""
    visits = []

    def open_report(path, terms=None, **options):
        check(path, terms, report_dir=tmp_path / "report")
        visits.append(visit(tmp_path / "report" / "report.html", **options))
        return visits[-1].page

    yield open_report
    for seen in visits:
        assert seen.errors == []
        assert len(seen.requests) == 1


class Sandboxed(SimpleHTTPRequestHandler):
    def end_headers(self):
        self.send_header("Content-Security-Policy", "sandbox allow-scripts")
        super().end_headers()


def centre(page):
    return tuple(map(float, page.inner_text("#centre").split(", ")))


def choose(page, words):
    page.locator("button.finding", has_text=words).click()
    return page.locator(".popup").last.inner_text()


@pytest.mark.parametrize("srs_id", [27700, -1, 4326])
def test_choosing_a_finding_moves_the_map_to_it(path, opened, srs_id):
    page = opened(faulty(path, srs_id=srs_id), CONTRACT)
    assert centre(page) == pytest.approx((450_260, 200_260), abs=5)
    popup = choose(page, "Self-intersection")
    assert centre(page) == pytest.approx((450_510, 200_510), abs=1)
    assert f"id {2**53 + 1} · fid 5" in popup
    assert "id 102" in choose(page, "area is")
    assert centre(page) == pytest.approx((450_015, 200_005), abs=1)
    assert page.locator(".leaflet-control-scale").count() == (srs_id == 27700)
    page.click("#whole")
    assert centre(page) == pytest.approx((450_260, 200_260), abs=5)


def test_the_map_pans_zooms_and_answers_a_click(path, opened):
    page = opened(grid(path, 1, bad=1), CONTRACT)
    page.click("#map")
    assert "area is -1.0" in page.inner_text(".popup")
    scale = page.inner_text(".leaflet-control-scale")
    box = page.locator("#map").bounding_box()
    page.mouse.move(box["x"] + 300, box["y"] + 450)
    page.mouse.down()
    page.mouse.move(box["x"] + 100, box["y"] + 450, steps=3)
    page.mouse.up()
    page.locator("#centre", has_not_text="450005.0").wait_for()
    assert centre(page)[0] > 450_007
    page.click(".leaflet-control-zoom-out")
    page.locator(".leaflet-control-scale", has_not_text=scale).wait_for()


def test_a_finding_in_another_layer_and_crs_switches_the_map(path, opened):
    build(faulty(path), [shapely.Point(24.9, 60.2)] * 2, layer="wells", srs_id=4326, geometry_type="POINT")
    page = opened(path)
    choose(page, "same geometry as fid 2")
    assert page.inner_text("#crs").startswith("EPSG:4326")
    assert centre(page) == pytest.approx((24.9, 60.2), abs=1e-4)


def test_more_findings_are_listed_on_request(path, opened):
    page = opened(grid(path, 10, bad=30), CONTRACT)
    assert page.locator("button.finding").count() == 4
    page.click(".more")
    assert page.locator("button.finding").count() == 30
    assert page.locator(".more").is_hidden()


def test_markup_stays_text_in_lists_popups_and_the_layer_menu(path, opened):
    page = opened(path, hostile(path))
    assert f"id {HOSTILE}" in choose(page, "fid 1")
    assert page.text_content("#layer") == HOSTILE
    assert page.locator("img").count() == 0


def test_a_file_without_places_has_lists_and_no_map(path, opened):
    build(path, geometry_type=None, columns={"n INTEGER": [0, 1, 1]})
    page = opened(path, contract(columns={"n": {"range": [1, 2]}}))
    assert page.locator("#map").count() == 0
    assert "n is 0" in page.inner_text(".findings")


def test_it_fits_a_phone_and_reads_without_scripts(path, opened):
    page = opened(faulty(path), CONTRACT, viewport={"width": 390, "height": 800})
    assert page.evaluate("document.documentElement.scrollWidth") == 390
    assert "fid 2 (id 102)" in opened(path, CONTRACT, java_script_enabled=False).inner_text("main")


def test_it_works_in_a_sandbox_and_its_own_policy_forbids_requests(path, visit, tmp_path):
    check(faulty(path), CONTRACT, report_dir=tmp_path)
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Sandboxed, directory=tmp_path)) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            seen = visit(f"http://127.0.0.1:{server.server_port}/report.html")
            assert "Self-intersection" in choose(seen.page, "fid 5")
            assert (seen.errors, len(seen.requests)) == ([], 1)
            assert (
                seen.page.evaluate(
                    "fetch('junit.xml', {mode: 'no-cors'}).then(() => 'sent', () => 'refused')"
                )
                == "refused"
            )
        finally:
            server.shutdown()


def test_the_nightly_page_opens_cleanly(path, visit, tmp_path):
    for number in range(2):
        check(grid(path, 4, bad=number), CONTRACT, history=tmp_path / "history", **night(number))
    write_nightly_page(tmp_path / "history", tmp_path / "nightly.html")
    seen = visit(tmp_path / "nightly.html")
    assert seen.page.inner_text("h1") == "1 of 1 dataset failed"
    assert seen.page.locator(".trend svg:visible").count() == 3
    assert (seen.errors, len(seen.requests)) == ([], 1)
