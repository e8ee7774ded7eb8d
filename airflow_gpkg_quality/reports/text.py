"""A report as text, for a terminal or a task log."""

from airflow_gpkg_quality.results import Report, Status


def render_text(report: Report, *, colour: bool = False, verbose: bool = False) -> str:
    lines = [f"{'PASSED' if report.passed else 'FAILED'} {report.path}"]
    for record in report.results:
        if verbose or record.status is not Status.PASSED:
            lines.append(f"{record.status} {record.severity} {record.key}: {record.message}")
    lines += report.notes
    if report.publication:
        lines.append(report.publication.message)
    return "\n".join(lines)
