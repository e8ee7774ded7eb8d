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
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)


def pages_with(language, wanted=lambda block: True):
    pages = [page for page in PAGES if any(map(wanted, blocks(page, language)))]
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


@pages_with("yaml")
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


@pages_with("sh", commands)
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
