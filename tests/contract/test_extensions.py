"""Rules from another package. The package is the one that the manual shows."""

import json
import re
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

from airflow_gpkg_quality import check
from airflow_gpkg_quality.cli.main import main
from airflow_gpkg_quality.contract.loading import load_contract
from airflow_gpkg_quality.contract.model import contract_model
from airflow_gpkg_quality.contract.schema import contract_schema
from airflow_gpkg_quality.errors import ContractError
from tests.builder import build, contract, edit, square

PAGE = Path(__file__).parents[2] / "docs/reference/extending.md"
BLOCKS = dict(re.findall(r"```(\w+)\n(.*?)```", PAGE.read_text(), re.DOTALL))
PROJECT = tomllib.loads(BLOCKS["toml"])["project"]


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Lays a package out in a temporary folder, as `pip install --target` does."""

    def install(name="agency-rules", code=BLOCKS["python"], **points):
        module = name.replace("-", "_")
        folder = tmp_path / "site" / f"{module}-1.0.dist-info"
        folder.mkdir(parents=True)
        (folder / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {name}\nVersion: 1.0\n")
        points = points or PROJECT["entry-points"]["gpkg_quality.rules"]
        lines = "".join(f"{key} = {value}\n" for key, value in points.items())
        (folder / "entry_points.txt").write_text(f"[gpkg_quality.rules]\n{lines}")
        (folder.parent / f"{module}.py").write_text(code)
        monkeypatch.syspath_prepend(folder.parent)

    yield install
    sys.modules.pop("agency_rules", None)
    contract_model.cache_clear()


def delivery(path, detailed):
    """Five parcels, of which those with an id in `detailed` have a vertex every 5 m."""
    shapes = [square(at) for at in range(5)]
    shapes = [one.segmentize(one.length / 7) if at in detailed else one for at, one in enumerate(shapes, 1)]
    columns = {"id INTEGER": range(1, 6), "owner TEXT": list("abcde")}
    return build(path, [one.wkt for one in shapes], columns=columns)


def test_a_rule_from_outside_runs_with_where_mostly_a_waiver_and_a_report(install, tmp_path):
    install()
    file = tmp_path / "parcels.yaml"
    file.write_text(BLOCKS["yaml"])
    allowed = check(delivery(tmp_path / "a.gpkg", {1, 2}), file).record("agency.min_clearance")
    assert (allowed.status, allowed.ids, allowed.checked) == ("passed", (2,), 4)

    path, folder = delivery(tmp_path / "b.gpkg", {1, 2, 3}), tmp_path / "report"
    outputs = ["--report", str(folder), "--json", str(tmp_path / "report.json")]
    assert main(["check", str(path), "--contract", str(file), *outputs]) == 1
    results = json.loads((tmp_path / "report.json").read_text())["results"]
    assert [one["ids"] for one in results if one["rule"] == "agency.min_clearance"] == [[2, 3]]
    assert "2 of 4 rows are drawn too finely" in next(folder.rglob("*.html")).read_text()

    waiver = "{rule: agency.min_clearance, id: 3, found: its clearance is 5, shape: '*', reason: Surveyed}"
    file.write_text(f"{BLOCKS['yaml']}    waivers: [{waiver}]\n")
    assert main(["check", str(path), "--contract", str(file)]) == 0

    edit(path, "UPDATE parcels SET owner = 'd ' WHERE id = 4")
    trimmed = check(path, file).record("agency.trimmed")
    assert trimmed.blocks and (trimmed.column, trimmed.ids) == ("owner", (4,))


def test_its_keys_are_checked_hashed_and_in_the_schema(install):
    with pytest.raises(ContractError, match="unknown key 'min_clearance'"):
        load_contract(contract(min_clearance=5))
    install()
    with pytest.raises(ContractError, match="did you mean 'min_clearance'"):
        load_contract(contract(min_clearence=5))
    with pytest.raises(ContractError, match="did you mean 'trimmed'"):
        load_contract(contract(columns={"owner": {"trimed": True}}))
    load_contract(contract(crs=27700))
    assert "agency_rules" not in sys.modules
    with pytest.raises(ContractError, match=r"layers\.parcels\.min_clearance: .*greater than 0"):
        load_contract(contract(min_clearance=0))
    assert load_contract(contract(min_clearance=5)).sha256 != load_contract(contract(min_clearance=6)).sha256
    schema = json.dumps(contract_schema())
    assert all(f'"{key}"' in schema for key in ("min_clearance", "trimmed", "expectations", "spreadsheet"))


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("import shapely", "import absent", "cannot be imported: ModuleNotFoundError"),
        ("Extension(Setting[PositiveFloat], [MinClearance])", "MinClearance", "must be an Extension"),
        ("Setting[PositiveFloat], [", "np.ndarray, [", "settings"),
        ("def measure(", "def count(", "must be a Rule"),
        ("agency.min_clearance", "geometry.valid", "'geometry.valid' is taken"),
    ],
)
def test_a_broken_package_is_named(install, path, old, new, words):
    install(code=BLOCKS["python"].replace(old, new))
    with pytest.raises(ContractError, match=f"'min_clearance' of the package agency-rules .*{words}"):
        check(delivery(path, ()), contract(min_clearance=5))


@pytest.mark.parametrize(
    ("key", "words"),
    [("min_clearance", "agency-rules and rival each add the key"), ("crs", "rival .* a built-in key")],
)
def test_a_key_that_is_taken_is_refused(install, key, words):
    install()
    install("rival", "", **{key: "rival:EXTENSION"})
    with pytest.raises(ContractError, match=words):
        load_contract(contract(min_clearance=5))


def test_loading_imports_no_gx_and_runs_no_code_that_the_contract_names(tmp_path):
    (tmp_path / "ours.py").write_text("raise SystemExit('it ran')")
    written = contract(
        expectations=[{"type": "expect_ours", "module": "ours"}],
        spreadsheet={"rules": "expect.csv", "operations": {"ours": "ours.py:ours"}},
    )
    code = (
        "import sys; from airflow_gpkg_quality.contract.loading import load_contract; "
        f"load_contract({written!r}); sys.exit('great_expectations' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], cwd=tmp_path, check=True)
