"""Rules that are Python functions."""

import pytest

from airflow_gpkg_quality import check
from airflow_gpkg_quality.cli.main import main
from airflow_gpkg_quality.contract.loading import load_contract
from airflow_gpkg_quality.errors import ContractError
from airflow_gpkg_quality.geopackage import batches
from tests.builder import build, square

COLUMNS = {"id INTEGER": [11, 12, 13, 2**53 + 1], "name TEXT": ["Elm", "oak", None, "ash"]}
LOWER = "def rule(rows):\n    wrong = rows[rows['name'].str.islower() == True]\n    return "


@pytest.fixture
def contract(path):
    build(path, 4, columns=COLUMNS, fids=[2, 3, 5, 7])

    def write(code, options="", more=""):
        (path.parent / "checks.py").write_text(code)
        setting = f"{{value: 'checks.py:rule', {options}}}" if options else "checks.py:rule"
        text = f"layers:\n  parcels:\n    id_column: id\n    python:\n      named: {setting}\n{more}"
        (path.parent / "c.yaml").write_text(text)
        return path.parent / "c.yaml"

    return write


@pytest.mark.parametrize(
    ("returned", "message"),
    [
        ("wrong", "checks.py:rule returned it"),
        ("wrong.index", "checks.py:rule returned it"),
        ("wrong.assign(message='lower ' + wrong['name'])", "lower oak"),
        ("'lower ' + wrong['name']", "lower oak"),
        ("{fid: name for fid, name in wrong['name'].items()}", "oak"),
        ("[(3, 'a'), (7, 'b'), (3, 'c')]", "a; c"),
        ("wrong.reset_index().merge(wrong[['id']]).assign(message='merged')", "merged"),
    ],
)
def test_the_returned_rows_are_findings(path, contract, unforked, returned, message):
    record = check(path, contract(LOWER + returned)).record("python.named")
    assert (record.fids, record.ids, record.checked) == ((3, 7), (12, 2**53 + 1), 4)
    assert (record.examples[0].message, record.examples[0].at) == (message, (450_015, 200_005))
    assert record.blocks


@pytest.mark.parametrize(
    ("returned", "problem"),
    [
        ("None", "return the offending rows"),
        ("rows['id'] > 12", "True and False"),
        ("(rows['id'] > 12).to_numpy()", "True and False"),
        ("wrong.merge(wrong[['id']])", "lost their fids"),
        ("[1]", "the fid 1, which is not among the rows"),
        ("rows['nmae']", "KeyError: 'nmae' (checks.py, line 3)"),
    ],
)
def test_what_could_be_misread_blocks(path, contract, unforked, returned, problem):
    record = check(path, contract(LOWER + returned, "severity: warning")).record("python.named")
    assert (record.status, record.blocks) == ("errored", True)
    assert problem in record.message


def test_where_mostly_and_waivers_apply(path, contract, unforked, capsys):
    code = LOWER + "'lower ' + wrong['name']"
    record = check(path, contract(code, "where: id < 99, mostly: 60%")).record("python.named")
    assert (record.status, record.fids, record.checked) == ("passed", (3,), 3)
    assert main(["waive", str(path), "--contract", str(contract(code)), "--reason", "Known"]) == 0
    record = check(path, contract(code, more=capsys.readouterr().out)).record("python.named")
    assert (record.status, record.waived) == ("passed", 2)


def test_a_function_gets_the_whole_layer_unless_it_asks_for_batches(path, contract, unforked, monkeypatch):
    monkeypatch.setattr(batches, "BATCH_ROWS", 2)
    code = "def rule(rows):\n    yield rows.index[0], f'{len(rows)} {list(rows)}'"
    whole = check(path, contract(code), sample=2).record("python.named")
    assert [one.message for one in whole.examples] == ["4 ['id', 'name', 'geometry']"]
    parts = check(path, contract(code, "batches: true, columns: NAME, geometry: false")).record(
        "python.named"
    )
    assert [(one.fid, one.message) for one in parts.examples] == [(2, "2 ['NAME']"), (5, "2 ['NAME']")]


def test_a_function_reads_other_layers_and_takes_parameters(path, contract, unforked):
    build(path, [square(0, 25)], layer="zones")
    code = "def rule(rows, layers, m):\n    return rows[~rows.within(layers['Zones'].buffer(m)[1])]"
    assert check(path, contract(code, "parameters: {m: 6}")).record("python.named").fids == (7,)


@pytest.mark.parametrize(
    ("code", "options", "problem"),
    [
        ("def rules(rows): ...", "", "line 5.*has no function 'rule'; did you mean 'rules'"),
        ("def rule(rows", "", "SyntaxError"),
        ("def rule(rows, most=1): ...", "parameters: {mots: 2}", "no parameter 'mots'"),
    ],
)
def test_a_function_that_cannot_run_makes_a_bad_contract(contract, code, options, problem):
    with pytest.raises(ContractError, match=problem):
        load_contract(contract(code, options)).prepared()


def test_a_missing_file_is_named_in_plain_words():
    with pytest.raises(ContractError, match=r"from gone\.py: Cannot read"):
        load_contract({"name": "a", "layers": {"a": {"python": {"named": "gone.py:rule"}}}}).prepared()


def test_the_code_is_part_of_the_hash(contract):
    hashes = [load_contract(contract(LOWER + end)).sha256 for end in ("wrong", "wrong", "[]")]
    assert hashes[0] == hashes[1] != hashes[2]
