"""`junit.xml`: one case for each record. A case fails exactly when its record shuts the gate."""

from __future__ import annotations

from xml.etree.ElementTree import Element, SubElement, indent, tostring

from airflow_gpkg_quality.reports.wording import example_line, standing, used_override
from airflow_gpkg_quality.results import LEVELS, Record, Report, Status
from airflow_gpkg_quality.text import printable

_COUNTED = {"failures": "failure", "errors": "error", "skipped": "skipped"}


def render_junit(report: Report) -> bytes:
    dataset = printable(report.dataset or report.path)
    root = Element("testsuites", name=dataset, time=f"{report.seconds:.3f}")
    stamp = f"{report.manifest.created_at:%Y-%m-%dT%H:%M:%S}"
    suite = SubElement(root, "testsuite", root.attrib, timestamp=stamp)
    for record in sorted(report.results, key=lambda record: LEVELS.index(record.level)):
        case = SubElement(
            suite, "testcase", classname=f"{dataset}.{record.level}", name=printable(record.key)
        )
        _describe(case, record, standing(record, used_override(report)).value)
    if not report.passed and not report.blocking:
        case = SubElement(suite, "testcase", classname=dataset, name="at least one rule ran")
        SubElement(case, "error", message="nothing was checked")
    for element in (root, suite):
        element.set("tests", str(len(suite)))
        for attribute, tag in _COUNTED.items():
            element.set(attribute, str(len(suite.findall(f"testcase/{tag}"))))
    indent(root)
    document: bytes = tostring(root, "utf-8", xml_declaration=True)
    return document + b"\n"


def _describe(case: Element, record: Record, word: str) -> None:
    message = printable(record.message)
    lines = [f"{word}: {message}", *(f"- {printable(example_line(one))}" for one in record.examples)]
    if record.blocks:
        tag = "error" if record.status is Status.ERRORED else "failure"
        SubElement(case, tag, message=message, type=printable(record.rule)).text = "\n".join(lines)
    elif record.status in (Status.SKIPPED, Status.INCONCLUSIVE):
        SubElement(case, "skipped", message=message)
    elif word != "passed" or record.count:
        SubElement(case, "system-out").text = "\n".join(lines)
