"""Reading the rules."""

import csv
import io

import pytest

from airflow_gpkg_quality.contract.loading import load_contract
from airflow_gpkg_quality.errors import ContractError
from airflow_gpkg_quality.spreadsheet.templates import fill
from tests.sheets import Sheet


@pytest.fixture
def sheet(tmp_path):
    return Sheet(tmp_path)


def loaded(sheet):
    contract = load_contract(sheet.contract, {"data": "."}).prepared()
    return contract.layers["conservation_area"].spreadsheet._sheet.expectations


def meaning(sheet):
    return [(one.rule, one.name, one.arguments, one.severity, one.period) for one in loaded(sheet)]


def test_rows_expand_by_organisation_with_distinct_ids_that_survive_an_edit(sheet):
    before = loaded(sheet)
    assert len({one.rule for one in before}) == len(before) == 11
    assert before[4].parameters["organisation_entity"] == 102
    assert before[1].description == "The register of Midvale, Borough of lists this many areas."
    header, *rows = sheet.csv.read_text().replace('""expected"":4', '""expected"":5').splitlines()
    sheet.csv.write_text("\n".join([header, *reversed(rows)]))
    assert {one.rule for one in loaded(sheet)} == {one.rule for one in before}
    assert len({one.rule for one in loaded(sheet.write({}, {}))}) == 2


@pytest.mark.parametrize("delimiter", [",", ";", "\t"])
def test_the_files_as_a_spreadsheet_saves_them_mean_the_same(sheet, delimiter):
    clean = meaning(sheet)
    for path in (sheet.csv, sheet.folder / "organisation.csv"):
        text = path.read_text().replace("2025-01-27", "27/01/2025").replace("2024-12-11", "11/12/2024")
        header, *rows = csv.reader(io.StringIO(text.replace(",101,", ",101.0,")))
        header = [name.replace("-", " ").title() for name in header]
        with path.open("w", encoding="utf-8-sig", newline="") as file:
            rows = [["Our rules"], [], header, [""] * len(header), *([*row, ""] for row in rows), []]
            csv.writer(file, delimiter=delimiter).writerows(rows)
    assert meaning(sheet) == clean


def test_spellings_of_a_date(sheet):
    spellings = ["2025/1/27", "27.01.2025", "1/27/25", "27-Jan-25", "January 27, 2025", "20250127", "45684"]
    spellings += ["2025-01-27T00:00:00Z", "27/01/2025 00:00", "Monday, 27th January 2025"]
    sheet.write(*({"start-date": written} for written in spellings))
    assert {str(one.period.start) for one in loaded(sheet)} == {"2025-01-27"}


def test_the_contract_can_settle_an_ambiguous_date(sheet):
    sheet.contract.write_text(sheet.contract.read_text() + "      day_first: false\n")
    assert str(loaded(sheet.write({"start-date": "01/02/2025"}))[0].period.start) == "2025-01-02"


WES = {"organisations": "local-authority:WES"}


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ({"start-date": "01/02/2025"}, "line 2: its start-date, '01/02/2025', may have the day or the month"),
        ({"end-date": "31/02/2025"}, "is not a date"),
        ({"end-dat": "2025-01-01"}, "did you mean 'end_date'"),
        ({"schedule": "monthly"}, "not a day of the week"),
        ({"severity": "eror"}, "did you mean 'error'"),
        ({"severity": ""}, "the severity '' is not known"),
        ({"operation": "os:system"}, "is not known"),
        ({"datasets": "conservation-areas"}, "no rule for the dataset"),
        ({"datasets": ""}, "names no datasets"),
        ({"organisations": "local-authority:WSE"}, "did you mean 'local-authority:WES'"),
        ({"parameters": "{\u201cspatial_field\u201d:1}"}, "quotes as plain"),
        ({"parameters": {"spatial_feld": "point"}}, "did you mean 'spatial_field'"),
        ({"parameters": {"spatial_field": "line"}}, "'line' is not known"),
        ({"parameters": ""}, "missing a required argument"),
        ({"name": "{{ organisation.name }}"}, "names no organisations"),
        (WES | {"name": "{{ organisation.nme }}"}, "did you mean 'name'"),
    ],
)
def test_a_bad_row_is_a_bad_contract_that_names_the_cause(sheet, row, cause):
    with pytest.raises(ContractError, match=cause):
        loaded(sheet.write(row))


@pytest.mark.parametrize(
    "template",
    [
        "{% for a in range(10**9) %}{% endfor %}",
        "{{ 'a' * 10**10 }}",
        "{{ 9**9**9 }}",
        "{{ '%99999999999s' % 1 }}",
        "{{ 'a'|center(10000000000) }}",
        "{{ organisation.name.ljust(10000000000) }}",
        "{{ organisation.__class__ }}",
        "{{ organisation.name.__class__.__mro__ }}",
        "{{ self }}{{ lipsum }}",
        "{% include 'x' %}",
        "{% macro m() %}{{ m() }}{% endmacro %}",
        "{{ '\"'" + "|tojson" * 60 + " }}",
        "{{ " + "(" * 5000 + "1" + ")" * 5000 + " }}",
        "{{ 1" + "|int" * 4000 + " }}",
        "{{ organisation.name }}" * 50,
    ],
    ids=lambda template: template[:40],
)
def test_a_template_cannot_reach_python_hang_or_grow(template):
    with pytest.raises(ValueError):
        fill(template, {"name": "n" * 1000})


def test_a_value_stays_inside_its_json_string():
    organisation = {"name": 'a","expected":"9', "lpa": ""}
    assert fill('"{{ organisation.name }}"', organisation, is_json=True) == r'"a\",\"expected\":\"9"'
    assert fill("{{ organisation.name|tojson }}", organisation, is_json=True) == r'"a\",\"expected\":\"9"'
    assert fill("{{ organisation.lpa|upper or 'none' }}", organisation) == "none"
