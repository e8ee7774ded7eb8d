"""The nightly page never calls a dataset sound on the word of a run that could not tell."""

import re
import shutil
from urllib.parse import unquote

import pytest

from airflow_gpkg_quality import check, publish
from airflow_gpkg_quality.cli.main import main
from airflow_gpkg_quality.errors import GpkgQualityError
from airflow_gpkg_quality.history import History, standing
from airflow_gpkg_quality.reports import dataset_state
from airflow_gpkg_quality.reports.nightly import write_nightly_page
from tests.builder import contract, edit
from tests.reports.scenes import CONTRACT, grid, night, text_of

WARNS = contract(id_column="id", columns={"area": {"range": {"value": [1, 100], "severity": "warning"}}})


class Nights:
    """Runs on one history, an hour apart unless a day is given."""

    def __init__(self, folder):
        self.history, self.page = folder / "history", folder / "site/nightly.html"
        self.file, self.out = folder / "parcels.gpkg", folder / "out/parcels.gpkg"
        self.day = self.hour = 0

    def _next(self, day):
        self.day, self.hour = (self.day, self.hour + 1) if day is None else (day, 0)
        return night(self.day, self.hour) | {"history": self.history}

    def check(self, terms=CONTRACT, file=None, day=None, **options):
        return check(file or self.file, terms, **self._next(day), **options)

    def publish(self, terms=CONTRACT, day=None, **options):
        return publish(self.file, self.out, terms, **self._next(day), **options)

    def state(self):
        now = night(self.day, self.hour)["now"]
        (state,) = write_nightly_page(self.history, self.page, now=now).datasets
        return state

    def reports(self):
        links = re.findall(r'href="(\.\.[^"#]*)', self.page.read_text())
        return {(self.page.parent / unquote(link)).resolve() for link in links}


@pytest.fixture
def nights(tmp_path):
    """The delivery has 100 parcels, of which the first has a bad area."""
    made = Nights(tmp_path)
    grid(made.file, 10, bad=1)
    return made


@pytest.mark.parametrize(
    "blind",
    [{"sample": 2}, {"levels": ["file"]}, {"terms": None}, {"terms": contract() | {"name": "another"}}],
    ids=["sample", "level", "no contract", "another contract"],
)
def test_a_failure_stands_until_a_check_that_could_see_it_passes(nights, blind):
    assert not nights.check()
    assert nights.check(**blind)
    state = nights.state()
    assert (state.has_failed, [one.key for one in state.failing]) == (True, ["column.range parcels.area"])
    assert "could not see this failure" in text_of(nights.page)
    assert main(["summary", str(nights.history), "--out", str(nights.page)]) == 1
    grid(nights.file, 10)
    assert nights.check(**blind)
    assert nights.state().has_failed
    assert nights.check(levels=["column"])
    assert nights.state().verdict == "Passed at level column"
    assert "sound" not in text_of(nights.page)


def test_a_failure_outlasts_the_runs_that_the_page_shows(nights, monkeypatch):
    monkeypatch.setattr(dataset_state, "_RUNS", 3)
    monkeypatch.setattr(standing, "_RUNS_UNTIL_RETIRED", 2)
    first = nights.check()
    nights.check(sample=2)
    nights.check()
    for _ in range(3):
        nights.check(sample=2)
    state = nights.state()
    assert (state.has_failed, state.since) == (True, first.manifest.created_at)


def test_a_rule_that_leaves_the_contract_takes_its_failure_along(nights):
    nights.check()
    nights.check(contract(id_column="id"))
    state = nights.state()
    assert (state.has_failed, state.concerns) == (False, ["2 rules stopped"])


def test_only_the_same_sample_undoes_a_samples_failure(nights):
    grid(nights.file, 10, bad=100)
    assert not nights.check(sample=5)
    grid(nights.file, 10)
    nights.check(sample=5, seed=1)
    assert nights.state().has_failed
    nights.check(sample=5)
    assert not nights.state().has_failed


def test_a_sample_hides_no_warning(nights):
    nights.check(WARNS)
    assert not nights.check(WARNS, sample=2).warnings
    state = nights.state()
    assert (state.standing, state.concerns) == ("warning", ["1 warning"])
    assert [summary.standing for _, summary in state.strip] == ["warning", "sampled"]


def test_a_sound_published_file_does_not_undo_the_failed_check_of_a_delivery(nights):
    publish(grid(nights.file.with_name("good.gpkg"), 10), nights.out, CONTRACT)
    nights.check()
    assert nights.check(file=nights.out, verify=True)
    assert nights.state().has_failed


@pytest.mark.parametrize("deliver", [Nights.publish, Nights.check])
def test_a_silent_supplier_is_overdue_while_the_published_file_is_verified(nights, deliver):
    publish(grid(nights.file, 10), nights.out, CONTRACT)
    for day in range(4):
        last = deliver(nights, day=day)
        nights.check(file=nights.out, verify=True)
    assert nights.state().standing == "passed"
    for day in range(4, 8):
        nights.check(file=nights.out, day=day, verify=True)
    state = nights.state()
    assert (state.badge, state.standing, state.since) == ("Overdue", "warning", last.manifest.created_at)
    assert "No delivery has come since 4 Mar 2025" in text_of(nights.page)


def test_checks_of_dated_files_are_one_dataset(nights):
    for day, bad in ((1, 1), (2, 0)):
        nights.check(file=grid(nights.file.with_name(f"parcels_2025-03-0{day}.gpkg"), 4, bad=bad))
    state = nights.state()
    assert (state.name, state.standing) == ("parcels", "passed")


@pytest.mark.parametrize("command", ["check", "publish"])
@pytest.mark.parametrize("fault", ["does not exist", "absent.yaml"])
def test_a_run_that_cannot_check_replaces_the_last_report(nights, tmp_path, command, fault):
    folder = tmp_path / "report"
    words = [command, str(grid(nights.file, 4)), *[str(nights.out)] * (command == "publish")]
    words += ["--report", str(folder), "--history", str(nights.history)]
    summary = ["summary", str(nights.history), "--out", str(nights.page)]
    assert main(words) == 0
    if fault == "does not exist":
        nights.file.unlink()
    assert main(words + ["--contract", fault] * fault.endswith(".yaml")) == 2
    text = text_of(folder / "report.html")
    assert text.startswith("Not checked") and fault in text and "Passed" not in text
    assert 'errors="1"' in (folder / "junit.xml").read_text()
    assert not (folder / "findings.gpkg").exists()
    assert (main(summary), nights.reports()) == (1, {folder / "report.html"})
    grid(nights.file, 4)
    assert (main(words), main(summary)) == (0, 0)


def test_an_error_makes_no_dataset_and_deletes_no_input(nights, tmp_path):
    nights.check(report_dir=tmp_path / "report")
    with pytest.raises(GpkgQualityError):
        nights.check(file=tmp_path / "parcles.gpkg")
    assert History(nights.history).datasets() == ["parcels"]
    inside = shutil.copy(nights.file, tmp_path / "report/findings.gpkg")
    assert main(["check", str(inside), "--report", str(inside.parent), "--contract", "absent.yaml"]) == 2
    assert inside.read_bytes() == nights.file.read_bytes()


def test_a_link_leads_to_its_own_runs_report_or_to_none(nights, tmp_path):
    first, shared = tmp_path / "night #1", tmp_path / "latest"
    nights.check(report_dir=first)
    nights.check(report_dir=shared)
    nights.state()
    assert nights.reports() == {first / "report.html", shared / "report.html"}
    nights.check(sample=2, report_dir=shared)
    nights.state()
    # The one link that is left is the bar of the sample.
    assert nights.page.read_text().count("../latest/") == 1
    assert 'class="report"' not in nights.page.read_text()


@pytest.mark.browser
def test_the_page_leads_to_sections_and_reports_and_fits_a_phone_and_paper(nights, tmp_path, visit):
    for _ in range(3):
        nights.check(report_dir=tmp_path / f"report-{nights.hour}")
    folder = tmp_path / "report-2"
    nights.check(file=grid(tmp_path / f"{'a_very_long_name_' * 4}.gpkg", 4))
    write_nightly_page(nights.history, nights.page, now=night(0, 5)["now"])
    seen = visit(nights.page, viewport={"width": 360, "height": 740})
    page = seen.page
    overflow = (
        "Math.max(...[...document.querySelectorAll('td, .dataset')]"
        ".map((part) => part.getBoundingClientRect().right))"
    )
    assert page.evaluate(overflow) <= 360
    assert page.locator("details[open]").count() == 1
    page.get_by_role("link", name="a_very_long").click()
    page.locator("details[open]").nth(1).wait_for()
    page.set_viewport_size({"width": 703, "height": 1000})  # A4 within its margins.
    page.emulate_media(media="print")
    assert page.evaluate(overflow) <= 703
    page.emulate_media(media="screen")
    page.get_by_role("link", name="Report of parcels").click()
    assert page.inner_text("h1") == "Failed"

    edit(nights.file, "UPDATE parcels SET area = 5")
    nights.check(report_dir=folder)
    page.reload()
    assert "Another run has replaced it" in page.inner_text("body")
    assert "Passed" not in page.inner_text("body")
    page.get_by_role("link", name="Show the report").click()
    page.locator("h1", has_text="Passed").wait_for()
    assert seen.errors == []
