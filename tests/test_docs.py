"""The README and the manual: their links lead somewhere, and their examples run."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from airflow_gpkg_quality import publish
from airflow_gpkg_quality.contract.loading import load_contract
from docs.generate import generated
from fixtures.parcels import CONTRACT, write_parcels

ROOT = Path(__file__).parents[1]
VARIABLES = {"supplier": "north", "extent": [0, 0, 1, 1]}
GUIDE = [
    ROOT / "docs" / "guide" / f"{name}.md"
    for name in ("getting-started", "write-a-contract", "publish", "airflow", "production")
]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)


def pages_with(language, wanted=lambda block: True, among=PAGES):
    pages = [page for page in among if any(map(wanted, blocks(page, language)))]
    return pytest.mark.parametrize("page", pages, ids=lambda page: page.name)


def is_dag(block):
    return "DAG(" in block


def is_script(block):
    return block.startswith(("from ", "import ")) and not re.search(r"^from airflow\b", block, re.MULTILINE)


def commands(block):
    return [line for line in block.splitlines() if line.startswith("gpkg-quality ") and "s3://" not in line]


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """What the examples take for granted."""
    write_parcels(tmp_path / "parcels.gpkg", 1600)
    shutil.copy(CONTRACT, tmp_path / "parcels.yaml")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    return tmp_path


def test_the_generated_pages_are_current():
    assert [path.name for path, text in generated().items() if path.read_text() != text] == [], (
        "run make docs"
    )


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-") for text in headings]


def test_the_readme_lists_every_page():
    assert [page.name for page in PAGES[1:] if str(page.relative_to(ROOT)) not in PAGES[0].read_text()] == []


# The contract on extending.md needs its package, which tests/contract/test_extensions.py installs.
@pages_with("yaml", among=[page for page in PAGES if page.name != "extending.md"])
def test_contracts_load(page, folder):
    (folder / "waivers.yaml").write_text("waivers: []")
    for table in CONTRACT.parent.glob("*.csv"):
        rows = table.read_text().splitlines(keepends=True)
        # The manual brings in its own operation only further on.
        (folder / table.name).write_text("".join(row for row in rows if "count_small_areas" not in row))
    # An indented block is a piece of the one before it.
    for block in (block for block in blocks(page, "yaml") if not block.startswith(" ")):
        named = re.match(r"# (\w+\.yaml)", block)
        (file := folder / (named[1] if named else "example.yaml")).write_text(block)
        assert load_contract(
            file, {name: value for name, value in VARIABLES.items() if f"${{{name}}}" in block}
        ).name


def test_the_guide_stays_short():
    assert sorted(GUIDE) == sorted(GUIDE[0].parent.iterdir())
    assert len(GUIDE) <= 5
    assert sum(len(page.read_text().split()) for page in GUIDE) <= 4000


def test_the_guide_can_be_followed_from_an_empty_folder(tmp_path):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    environment = os.environ | {"PATH": path, "PYTHONPATH": str(ROOT)}
    lines = [line for page in GUIDE for block in blocks(page, "sh") for line in block.splitlines()]
    for command in (line for line in lines if not line.startswith(("pip ", "airflow "))):
        done = subprocess.run(
            command, shell=True, capture_output=True, text=True, check=False, cwd=tmp_path, env=environment
        )
        expected = 1 if command.endswith("# exits with 1") else 0
        assert done.returncode == expected, f"{command}\n{done.stdout}{done.stderr}"
    assert (tmp_path / "out/parcels.gpkg").read_bytes() == (tmp_path / "parcels.gpkg").read_bytes()


@pages_with("sh", commands, among=[page for page in PAGES if page not in GUIDE])
def test_commands_run(page, folder):
    write_parcels(folder / "inbox" / "parcels.gpkg", 1600)
    shutil.copy("parcels.gpkg", "delivery.gpkg")
    publish(write_parcels(folder / "yesterday.gpkg", 1590, total=1600), "out/parcels.gpkg", "parcels.yaml")
    for command in (command for block in blocks(page, "sh") for command in commands(block)):
        done = subprocess.run(command, shell=True, capture_output=True, text=True, check=False)
        assert done.returncode == 0, f"{command}\n{done.stdout}{done.stderr}"


@pages_with("python", is_script)
def test_scripts_run(page, folder):
    publish("parcels.gpkg", "out/parcels.gpkg", "parcels.yaml", history="history")
    names = {}
    for block in filter(is_script, blocks(page, "python")):
        exec(block, names)
    assert len(names) > 1


@pytest.mark.airflow
@pages_with("python", is_dag)
def test_dags_parse(page, airflow):
    from airflow.sdk import DAG

    for number, block in enumerate(filter(is_dag, blocks(page, "python"))):
        (file := airflow.home / f"{page.stem}_{number}.py").write_text(block)
        names = {"__file__": str(file), "__name__": file.stem}
        exec(compile(block, file, "exec"), names)
        assert names["DAG"] is DAG
