import csv
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest
import shapely

from airflow_gpkg_quality import check, publish
from airflow_gpkg_quality.reports.html import run_page
from airflow_gpkg_quality.reports.nightly import write_nightly_page
from tests.builder import build, contract, square
from tests.reports.scenes import BOWTIE, CONTRACT, HOSTILE, faulty, grid, holed, hostile, night

pytestmark = pytest.mark.browser


@pytest.fixture
def opened(visit, tmp_path):
    """Check a file and open its report. At the end, the page must have asked for nothing but itself."""
    visits = []

    def open_report(path, terms=None, **options):
        check(path, terms, report_dir=tmp_path / "report")
        visits.append(visit(tmp_path / "report" / "report.html", **options))
        if options.get("java_script_enabled", True):
            ready(visits[-1].page)
        return visits[-1].page

    yield open_report
    for seen in visits:
        assert seen.errors == []
        assert len(seen.requests) == 1


class Sandboxed(SimpleHTTPRequestHandler):
    def end_headers(self):
        self.send_header("Content-Security-Policy", "sandbox allow-scripts allow-downloads")
        super().end_headers()


def ready(page):
    page.wait_for_selector("body[data-ready]")


def names(page):
    return page.locator(".finding .name:visible").all_inner_texts()


def downloaded(page, button="#csv"):
    with page.expect_download() as download:
        page.click(button)
    with open(download.value.path(), encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def centre(page):
    return tuple(map(float, page.inner_text("#centre").split(", ")))


def choose(page, words):
    page.locator("button.finding", has_text=words).click()
    return page.inner_text("#popup")


@pytest.mark.parametrize("srs_id", [27700, -1, 4326])
def test_choosing_a_finding_moves_the_map_to_it(path, opened, srs_id):
    page = opened(faulty(path, srs_id=srs_id), CONTRACT)
    assert centre(page) == pytest.approx((450_020, 200_005), abs=1)
    popup = choose(page, "Self-intersection")
    assert centre(page) == pytest.approx((450_510, 200_510), abs=1)
    assert f"id {2**53 + 1} · fid 5" in popup
    assert "id 102" in choose(page, "area is")
    assert centre(page) == pytest.approx((450_015, 200_005), abs=1)
    assert page.locator(".leaflet-control-scale").count() == (srs_id == 27700)
    page.click("#whole")
    assert centre(page) == pytest.approx((450_020, 200_005), abs=1)
    page.click("#strays")
    assert centre(page) == pytest.approx((450_260, 200_260), abs=5)


def test_the_map_pans_zooms_and_answers_a_click(path, opened):
    page = opened(grid(path, 1, bad=1), CONTRACT)
    page.click("#map")
    assert "area is -1.0" in page.inner_text(".popup")
    scale = page.inner_text(".leaflet-control-scale")
    page.locator("#map").scroll_into_view_if_needed()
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


def test_a_gap_is_framed_and_its_neighbours_are_labelled_on_a_phone(path, opened):
    page = opened(path, holed(path), viewport={"width": 360, "height": 740})
    popup = choose(page, "gap of 352 m²")
    assert all(f"id {one}" in popup for one in ("P0", "P1", "P3", "P4"))
    assert sorted(page.locator(".map-label").all_inner_texts()) == ["P0", "P1", "P3", "P4"]
    assert page.inner_text(".leaflet-control-scale") == "10 m"
    drawn, described = (page.locator(one).bounding_box() for one in ("#map", "#popup"))
    assert 0 <= drawn["y"] < drawn["y"] + drawn["height"] <= described["y"] <= 740 - described["height"]
    for leave in (partial(page.click, "#back"), partial(page.keyboard.press, "Escape")):
        choose(page, "gap of")
        leave()
        assert page.is_hidden("#popup") and "gap of" in page.inner_text(":focus")


def test_show_more_reaches_every_finding_and_keeps_the_focus(path, opened):
    page = opened(grid(path, 12, bad=120), CONTRACT)
    assert len(names(page)) == 10
    for first_new in (11, 111):
        page.press(".more", "Enter")
        assert page.inner_text(":focus .name").endswith(f"fid {first_new}")
    assert len(names(page)) == 120 and page.is_hidden(".more")


def test_search_and_filters_narrow_the_lists_and_the_download(path, opened):
    terms = contract(id_column="id", columns={"area": {"range": {"value": [1, 100], "severity": "warning"}}})
    opened(grid(path, 12, bad=119), terms)
    page = opened(build(grid(path, 12, bad=120), [BOWTIE], layer="zones"), terms)
    page.keyboard.press("Control+f")
    page.keyboard.type("fid 11")
    assert names(page) == ["id 10 · fid 11"]
    page.fill("#query", "143")
    assert page.inner_text("#matches") == "None of the 121 findings in this page matches."
    page.fill("#query", "SELF-inter")
    assert names(page) == ["fid 1"]
    for menu, choice, count in (
        ("rule", "column.range", 120),
        ("layer", "zones", 1),
        ("status", "failed", 1),
    ):
        page.click("#clear")
        page.select_option(f"#by-{menu}", choice)
        assert len(downloaded(page)) == count
    page.click("#clear")
    page.check("#only-new")
    assert [(row["layer"], row["feature_fid"]) for row in downloaded(page)] == [
        ("zones", "1"),
        ("parcels", "120"),
    ]


def test_a_rules_csv_file_keeps_text_as_text(path, opened):
    ids = ["=1+1", "+1", " @SUM(A1)", "a;=1", 'say "é", twice', "007", "-5"]
    build(path, len(ids), columns={"id TEXT": ids, "kind TEXT": ["a  b"] * len(ids)})
    page = opened(path, contract(id_column="id", columns={"kind": {"allowed": ["a b"]}}))
    rows = downloaded(page, ".list-footer >> text=Download CSV")
    assert [row["business_id"] for row in rows] == ["'=1+1", "'+1", "' @SUM(A1)", "a;'=1", *ids[4:]]
    assert rows[0]["message"] == page.locator(".why").first.inner_text() == "kind is 'a  b'"


def test_what_came_went_and_moved_is_listed_and_on_the_map(path, visit, tmp_path):
    def deliver(shapes, ids, areas):
        path.unlink(missing_ok=True)
        build(path, shapes, columns={"id INTEGER": ids, "area REAL": areas})
        publish(path, tmp_path / "out.gpkg", CONTRACT, report_dir=tmp_path / "report")

    deliver([*map(square, range(40))], [*range(40)], [5] * 40)
    deliver([*map(square, [50, *range(2, 41)])], [*range(1, 41)], [5, 7] + [5] * 38)
    seen = visit(tmp_path / "report" / "report.html")
    page = seen.page
    assert "area 2.56% 1 feature id 2: 5.0 → 7.0" in " ".join(page.inner_text("#changes table").split())
    for kind, id_, x in (("came", 40, 450_405), ("went", 0, 450_005), ("moved", 1, 450_260)):
        page.click(f"#{kind}-0 .more")
        page.click(f"#{kind}-0 button.finding")
        assert page.inner_text("#popup b").startswith(f"id {id_}")
        assert centre(page)[0] == pytest.approx(x, abs=1)
        assert kind in page.inner_text("#legend")
    assert seen.errors == []


def test_rules_without_a_card_are_searched_too(path, opened, monkeypatch):
    monkeypatch.setattr(run_page, "_MOST_CARDS", 1)
    page = opened(faulty(path), CONTRACT)
    page.fill("#query", str(2**53 + 1))
    assert "geometry.valid parcels Self-intersection" in page.inner_text("#other-rules")


def test_a_dark_page_prints_light_with_its_findings_and_without_buttons(path, opened):
    page = opened(grid(path, 12, bad=120), CONTRACT, color_scheme="dark")
    ink = partial(page.evaluate, "getComputedStyle(document.body).color")
    assert ink() == "rgb(228, 234, 240)"
    page.emulate_media(media="print")
    page.wait_for_selector(".printing")
    assert (ink(), len(names(page))) == ("rgb(23, 34, 45)", 120)
    assert page.locator("button:not(.finding):visible, input:visible").count() == 0


def test_the_file_works_in_firefox(path, firefox, tmp_path):
    check(path, holed(path), report_dir=tmp_path / "report")
    firefox.open(tmp_path / "report" / "report.html")
    firefox.wait_for("body[data-ready]")
    firefox.evaluate("query.value = 'p4'; query.dispatchEvent(new Event('input'))")
    firefox.evaluate("document.querySelector('button.finding').click()")
    assert firefox.evaluate("matches.innerText") == "1 of 1 finding."
    assert "gap of 352 m²" in firefox.evaluate("popup.innerText")
    assert firefox.evaluate("centre.innerText") == "451000.0, 201000.0"
    assert firefox.evaluate("document.querySelectorAll('.map-label').length") == 4
    assert '"P1, P3, P4"' in firefox.download("#csv").read_text("utf-8")
    assert firefox.errors == []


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
            assert len(downloaded(seen.page)) == 2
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
