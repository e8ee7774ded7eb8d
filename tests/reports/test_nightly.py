import pytest

from airflow_gpkg_quality import check
from airflow_gpkg_quality.api import publish
from airflow_gpkg_quality.cli.main import main
from airflow_gpkg_quality.reports.nightly import write_nightly_page
from tests.builder import contract
from tests.reports.scenes import CONTRACT, HOSTILE, grid, hostile, night, tags_of, text_of


@pytest.fixture
def history(tmp_path):
    return tmp_path / "history"


@pytest.fixture
def page(tmp_path):
    return tmp_path / "nightly.html"


@pytest.fixture
def deliver(path, tmp_path, history):
    def run(name, number, terms=CONTRACT, side=4, bad=0, **options):
        out = tmp_path / "out" / f"{name}.gpkg"
        publish(grid(path, side, bad=bad), out, terms, history=history, **night(number), **options)
        return out

    return run


@pytest.fixture
def summarise(history, page):
    return lambda number, **options: write_nightly_page(history, page, now=night(number, 5)["now"], **options)


def test_datasets_come_worst_first_with_what_changed(deliver, summarise, page):
    for name in "abcd":
        deliver(name, 0)
    deliver("a", 1)
    deliver("b", 1, contract(id_column="id"))
    deliver("c", 1, side=8, override="Bulk import")
    deliver("d", 1, bad=2)
    nightly = summarise(1)
    assert [(one.name, one.verdict, one.needs_attention) for one in nightly.datasets] == [
        ("d", "Not published", True),
        ("c", "Published by override", True),
        ("b", "Unchanged", True),
        ("a", "Unchanged", False),
    ]
    assert not nightly.passed
    text = text_of(page)
    assert "1 of 4 datasets failed d: parcels.area: 2 of 16 values are not between 1 and 100" in text
    assert "column.range parcels.area started failing (cause: data)" in text
    assert "column.range parcels.area last ran on 1 Mar" in text
    assert "Bulk import" in text
    assert "Since 1 Mar: rows +300%" in text


def test_waivers_are_listed_from_thirty_days_before_they_expire(deliver, summarise, page):
    waiver = {
        "rule": "column.range",
        "column": "area",
        "id": 0,
        "value": -1.0,
        "reason": "r",
        "expires": "2025-04-10",
    }
    deliver("a", 0, contract(id_column="id", columns={"area": {"range": [1, 100]}}, waivers=[waiver]), bad=1)
    assert not summarise(0).datasets[0].needs_attention
    assert summarise(10).datasets[0].concerns == ["waivers expiring"]
    assert "1 finding waived only until 2025-04-10" in text_of(page)


def test_a_dataset_that_has_gone_quiet_is_overdue(deliver, summarise):
    for number in range(4):
        deliver("a", number)
    assert summarise(3).datasets[0].concerns == []
    assert summarise(9).datasets[0].concerns == ["overdue"]


def test_a_sound_published_file_does_not_hide_a_blocked_delivery(deliver, summarise, history):
    out = deliver("a", 0)
    deliver("a", 1, bad=1)
    check(out, CONTRACT, history=history, **night(1, hour=1))
    assert summarise(1).datasets[0].verdict == "Not published"


def test_a_failed_check_stands_until_another_file_is_published(deliver, summarise, history):
    out = deliver("a", 0, contract(), bad=1)
    check(out, CONTRACT, history=history, **night(0, hour=1))
    deliver("a", 1, contract(), bad=1)
    assert summarise(1).datasets[0].verdict == "Failed"
    deliver("a", 2, contract())
    assert summarise(2).passed


def test_a_missing_or_damaged_history_is_a_failure_and_spares_the_others(deliver, summarise, history, page):
    deliver("a", 0)
    deliver("b", 0)
    for part in (history / "dataset=b").iterdir():
        part.write_bytes(b"junk")
    nightly = summarise(0, datasets=["a", "b", "c"])
    assert [(one.name, one.has_failed) for one in nightly.datasets] == [
        ("b", True),
        ("c", True),
        ("a", False),
    ]
    assert "its history cannot be read" in text_of(page)


def test_the_command_narrows_to_a_steward(deliver, history, page, capsys):
    deliver("roads", 0, CONTRACT | {"steward": "Roads@example.org, duty@example.org"})
    deliver("woods", 0, CONTRACT | {"steward": "woods@example.org"}, bad=1)
    command = ["summary", str(history), "--out", str(page)]
    assert main(command) == 1
    assert capsys.readouterr().out.startswith("Not published: woods")
    assert main([*command, "--steward", "roads@example.org"]) == 0
    assert "woods" not in text_of(page)
    assert main([*command, "--steward", "rods@example.org"]) == 2
    assert "duty@example.org, roads@example.org, woods@example.org" in capsys.readouterr().err


def test_an_empty_history_is_refused(history, page, capsys):
    assert main(["summary", str(history), "--out", str(page)]) == 2
    assert "holds no history" in capsys.readouterr().err
    assert not page.exists()


def test_markup_stays_text(path, history, summarise, page):
    terms = hostile(path)
    for number in range(2):
        check(path, terms, dataset="<img src=x>", history=history, **night(number))
    summarise(1)
    assert not {"img", "script"} & set(tags_of(page))
    assert HOSTILE in text_of(page)
