import pytest

from airflow_gpkg_quality import check
from airflow_gpkg_quality.contract.files import contract_files
from airflow_gpkg_quality.contract.loading import load_contract
from airflow_gpkg_quality.errors import ContractError
from tests.builder import build, contract

pytestmark = pytest.mark.usefixtures("unforked")
USES = {"use TEXT": ["007", "café", "7", None, "code"]}
CLEAN = "code,label\n007,Spies\ncafé,Coffee\n"


def written(folder, allowed, codes=CLEAN):
    (folder / "uses.csv").write_bytes(codes if isinstance(codes, bytes) else codes.encode())
    (folder / "c.yaml").write_text(
        f"layers:\n  parcels:\n    columns:\n      use:\n        allowed: {allowed}\n"
    )
    return folder / "c.yaml"


@pytest.mark.parametrize(
    "allowed", ["uses.csv", "{value: uses.csv, reason: Agreed}", "{file: uses.csv, column: Code}"]
)
def test_codes_come_from_a_file_beside_the_contract(path, allowed):
    record = check(build(path, 5, columns=USES), written(path.parent, allowed)).record("column.allowed")
    assert (record.fids, record.checked) == ((3, 5), 4)
    assert record.expectation == "use is one of the 2 codes in uses.csv"


@pytest.mark.parametrize(
    "codes",
    [
        "\ufeffCODE;Label\r\ncafé;Coffee, or tea\r\n007;Spies\r\n;\r\n",
        "Land uses, 2024\n\nlabel\t code \nSpies\t 007\n\nCoffee\tcafé\nNone yet\t\n",
        'code\n"007"\ncafé\n007',
        "sep=;\ncode;label\n007;Spies\ncafé;Coffee\n",
    ],
)
def test_only_the_codes_make_the_hash(tmp_path, codes):
    clean = load_contract(written(tmp_path, "uses.csv")).sha256
    assert load_contract(written(tmp_path, "uses.csv", codes)).sha256 == clean
    assert load_contract(written(tmp_path, "uses.csv", CLEAN + "shop,Shop\n")).sha256 != clean


@pytest.mark.parametrize(
    ("allowed", "codes", "problem"),
    [
        ("gone.csv", CLEAN, "line 5.*gone.csv cannot be used"),
        ("uses.csv", "007\ncafé\n", "no header row with code; it starts with '007'.*column: NAME"),
        ("uses.csv", "code\n\n", "has no codes"),
        ("uses.csv", CLEAN.encode("cp1252"), "line 3: this is not UTF-8"),
        ("uses.xlsx", CLEAN, "save it as CSV"),
        ("{file: uses.csv, value: [a]}", CLEAN, "either a list"),
        ("{severity: warning}", CLEAN, "value is missing"),
    ],
)
def test_a_list_that_cannot_be_used_makes_a_bad_contract(tmp_path, allowed, codes, problem):
    with pytest.raises(ContractError, match=problem):
        load_contract(written(tmp_path, allowed, codes))


def test_a_name_in_a_list_is_a_value(tmp_path):
    loaded = load_contract(written(tmp_path, "[uses.csv]"))
    assert loaded.layer("parcels").columns["use"].allowed.value == ("uses.csv",)


def test_no_output_may_replace_a_list(tmp_path):
    loaded = load_contract(written(tmp_path, "[{file: uses.csv, where: fid > 1}, [a]]"))
    assert f"code list file {tmp_path / 'uses.csv'}" in contract_files(loaded)


@pytest.mark.parametrize("in_delivery", [True, False])
def test_codes_come_from_another_layer(path, in_delivery):
    build(path, 5, columns=USES)
    file = path if in_delivery else path.parent / "codes.gpkg"
    build(file, [None] * 2, layer="uses", columns={"code TEXT": ["007", "café"]}, geometry_type=None)
    allowed = {"layer": "uses"} if in_delivery else str(file)
    record = check(path, contract(columns={"use": {"allowed": allowed}})).record("column.allowed")
    assert (record.fids, record.checked, record.level) == ((3, 5), 4, "column")


def test_an_inherited_list_is_found_beside_its_own_contract(tmp_path):
    written(tmp_path, "uses.csv")
    (tmp_path / "supplier").mkdir()
    for overlay in ("{required: true}", "{allowed: {severity: warning}}"):
        own = tmp_path / "supplier" / "own.yaml"
        own.write_text(f"extends: ../c.yaml\nlayers: {{parcels: {{columns: {{use: {overlay}}}}}}}")
        assert load_contract(own).layer("parcels").columns["use"].allowed.value == ("007", "café")
