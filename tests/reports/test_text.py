import io
import logging
import subprocess
import sys

import pytest

from airflow_gpkg_quality import check
from airflow_gpkg_quality.api import publish
from airflow_gpkg_quality.reports import terminal, text
from airflow_gpkg_quality.reports.text import log_progress, log_records, render_text
from airflow_gpkg_quality.text import log_safe
from tests.builder import build, contract
from tests.reports.scenes import CONTRACT, faulty, grid

FORGERY = "a\n::group::x\r\x1b[2J::endgroup::\u202e##[error]\u2028PASSED"


class Terminal(io.StringIO):
    def isatty(self):
        return True


def logged(caplog, records):
    with caplog.at_level(logging.INFO):
        log_records(logging.getLogger("task"), records, "Column")
    return [record.getMessage() for record in caplog.records]


def test_the_cause_comes_first_with_counts_ids_places_and_reasons(path):
    lines = render_text(check(faulty(path), CONTRACT)).splitlines()
    assert lines[0].startswith("FAILED")
    assert lines[1].startswith("Cause: column.range parcels.area: 1 of 5")
    assert "    - fid 2 (id 102): area is -1.0 at (450015, 200005)" in lines
    assert "    reason: Survey limits" in lines
    assert any(line.split()[:6] == ["failed", "geometry.valid", "parcels", "1", "of", "5"] for line in lines)


def test_passed_rules_are_only_counted_unless_verbose(path):
    report = check(build(path))
    assert (
        render_text(report).splitlines()[-1] == f"{len(report.results)} rules: {len(report.results)} passed"
    )
    assert "geometry.valid" not in render_text(report)
    assert all(record.rule in render_text(report, verbose=True) for record in report.results)


def test_it_says_what_became_of_the_publication(path, tmp_path):
    out = tmp_path / "out.gpkg"
    assert "\nNot published" in render_text(publish(faulty(path), out, CONTRACT))
    overridden = render_text(publish(path, out, CONTRACT, override="Known faults"))
    assert "Known faults" in overridden
    assert "2 overridden" in overridden


def test_it_lists_the_first_twenty_fids_and_ids(path):
    shown = render_text(check(grid(path, 10, bad=50), CONTRACT))
    assert f"fids: {', '.join(map(str, range(1, 21)))} and 30 more\n" in shown
    assert f"ids: {', '.join(map(str, range(20)))}\n" in shown


def test_it_stays_short_when_hundreds_of_layers_fail(path, caplog):
    report = check(grid(path, 10, bad=50), CONTRACT)
    copies = tuple(report.blocking[0].model_copy(update={"layer": f"layer_{n}"}) for n in range(300))
    shown = render_text(report.model_copy(update={"results": copies}))
    assert len(shown.splitlines()) < 100
    assert "and 270 more, such as column.range (270)" in shown
    assert len(logged(caplog, copies)) < 300


def test_skipped_rules_name_their_cause(path):
    path.write_bytes(b"not a database")
    assert "because file.readable failed" in render_text(check(path, CONTRACT))


def test_text_from_the_file_cannot_forge_lines_groups_or_colours(path, caplog):
    build(path, 2, layer=FORGERY, columns={"id TEXT": [FORGERY, "%s %d"]})
    rules = {"id": {"allowed": {"value": ["x"], "reason": FORGERY}}}
    report = check(path, contract(FORGERY, id_column="id", columns=rules))
    shown, lines = render_text(report, verbose=True), logged(caplog, report.results)
    assert r"a\n: :group::x\r\x1b[2J" in shown
    assert "::group::" not in shown
    assert "##[" not in shown
    assert all(line.isprintable() for line in (*shown.split("\n"), *lines))
    assert not any(line.lstrip().startswith("PASSED") for line in (*shown.splitlines(), *lines))
    markers = [line.split("::")[1] for line in lines if "::group::" in line or "::endgroup::" in line]
    assert markers == ["group", "endgroup"] * 2


def test_ordinary_colons_are_left_alone():
    assert log_safe("urn:ogc:def:crs:EPSG::27700 Åland") == "urn:ogc:def:crs:EPSG::27700 Åland"


def test_a_task_log_has_failures_in_the_open_and_the_rest_in_groups(path, caplog):
    report = check(faulty(path), CONTRACT)
    lines = logged(caplog, [record for record in report.results if record.level == "column"])
    assert [record.levelname for record in caplog.records[:2]] == ["INFO", "ERROR"]
    assert lines[1].startswith("failed  column.range")
    assert lines[3] == "::group::First findings of column.range parcels.area"
    assert lines[-1] == "::endgroup::"


def test_colour_is_only_for_a_terminal(path, monkeypatch):
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.delenv("NO_COLOR", raising=False)
    assert terminal.use_colour(Terminal())
    assert not terminal.use_colour(io.StringIO())
    monkeypatch.setenv("NO_COLOR", "1")
    assert not terminal.use_colour(Terminal())
    report = check(faulty(path))
    assert "\x1b[" in render_text(report, colour=True)
    assert "\x1b" not in render_text(report)


@pytest.fixture
def clock(monkeypatch):
    now = [0.0]
    monkeypatch.setattr(text.time, "monotonic", lambda: now[0])
    return now


def test_the_bar_appears_only_for_long_work_and_wipes_itself(clock, monkeypatch):
    monkeypatch.setenv("TERM", "xterm")
    assert terminal.progress_bar(io.StringIO()) is None
    stream = Terminal()
    draw = terminal.progress_bar(stream)
    draw("reading", 1, 4)
    assert stream.getvalue() == ""
    clock[0] = 1
    draw("reading", 2, 4)
    assert stream.getvalue().endswith("...]  50% reading")
    draw("reading", 4, 4)
    assert stream.getvalue().endswith("\r\x1b[K")


def test_a_task_log_gets_a_progress_line_every_ten_seconds(clock, caplog):
    tell = log_progress(logging.getLogger("task"))
    with caplog.at_level(logging.INFO):
        for second in range(25):
            clock[0] = second
            tell("reading", second, 25)
    assert caplog.messages == ["Progress: reading, 40%", "Progress: reading, 80%"]


def test_text_and_pages_load_nothing_heavy():
    code = (
        "import sys, airflow_gpkg_quality.reports.text, airflow_gpkg_quality.reports.pages;"
        "print({'numpy', 'jinja2', 'pyarrow'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
