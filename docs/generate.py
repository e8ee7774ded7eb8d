"""Write the parts of the manual that come from the code: `make docs`."""

import json
from inspect import getdoc
from itertools import groupby
from pathlib import Path

from airflow_gpkg_quality.contract.model import contract_model, extension_names
from airflow_gpkg_quality.contract.schema import contract_schema
from airflow_gpkg_quality.results import LEVELS
from airflow_gpkg_quality.rules.registry import rules_for

INTRODUCTION = """\
<!-- Written by `make docs` from the rules' docstrings. -->
# Rules

A fault is an error by default if a consumer would get wrong or missing data, and a warning if readers cope
with it. A [contract](contract.md) can change that. A rule is skipped if something that it needs has failed:
the file cannot be read, its layer or column is missing, or it is about places and a wrong CRS blocks. It is
also skipped if it has nothing to judge, as when its `where` chooses no row. All other rules still run.

With `--verify`, one more record, `file.manifest`, says whether a published file still matches its manifest.
"""
MORE = {"file": "conformance", "geometry": "geometry", "topology": "topology", "drift": "drift"}


def rules_page() -> str:
    lines = [INTRODUCTION]
    ordered = sorted(
        rules_for(contract_model(extension_names()).model_construct()),
        key=lambda rule: LEVELS.index(rule.level),
    )
    for level, rules in groupby(ordered, key=lambda rule: rule.level):
        lines += [f"## {level.capitalize()}\n", "| Rule | Passes when |", "|---|---|"]
        lines += (f"| `{rule.id}` | {(getdoc(rule) or '').splitlines()[0]} |" for rule in rules)
        lines.append(f"\nMore in [{MORE[level].capitalize()}]({MORE[level]}.md).\n" if level in MORE else "")
    return "\n".join(lines)


def generated() -> dict[Path, str]:
    folder = Path(__file__).parent
    schema = json.dumps(contract_schema(), separators=(",", ":"))
    return {folder / "reference/rules.md": rules_page(), folder / "contract.schema.json": schema + "\n"}


if __name__ == "__main__":
    for path, text in generated().items():
        path.write_text(text)
