"""A function that crashes, hangs or changes its frame harms no other rule."""

import json

from airflow_gpkg_quality.cli.main import main
from tests.builder import build

CHECKS = """
import os

def crashes(rows):
    os._exit(3)

def hangs(rows):
    while True:
        pass

def meddles(rows):
    print("noise")
    rows.drop(rows.index, inplace=True)
    return rows

def finds(rows):
    return rows.tail(1)
"""
CONTRACT = """
every_layer:
  python:
    crashes: checks.py:crashes
    meddles: checks.py:meddles
    finds: checks.py:finds
    hangs: {value: 'checks.py:hangs', timeout_s: 0.2}
"""


def test_each_function_gets_its_own_verdict_and_no_log_is_written(path, capfd):
    (path.parent / "checks.py").write_text(CHECKS)
    (path.parent / "c.yaml").write_text(CONTRACT)
    assert main(["check", str(build(path)), f"--contract={path.parent / 'c.yaml'}", "--json=-"]) == 1
    results = {one["rule"]: one for one in json.loads(capfd.readouterr().out)["results"]}
    assert "crashed" in results["python.crashes"]["message"]
    assert "time limit" in results["python.hangs"]["message"]
    assert (results["python.meddles"]["status"], results["python.finds"]["fids"]) == ("passed", [3])
    assert {file.name for file in path.parent.iterdir()} == {"checks.py", "c.yaml", path.name}
