"""A report as a notebook shows it: a short table of the rules that need attention."""

from __future__ import annotations

from html import escape

from airflow_gpkg_quality.reports.wording import (
    Standing,
    fraction,
    standing,
    subject,
    tally,
    used_override,
    worst_first,
)
from airflow_gpkg_quality.results import Report
from airflow_gpkg_quality.text import log_safe

_MOST_ROWS = 10
_LONGEST_CELL = 160
_QUIET = (Standing.PASSED, Standing.SAMPLED, Standing.SKIPPED)


def one_line(report: Report) -> str:
    """Say what became of the file, and how many rules have each status."""
    counts = tally(standing(record, used_override(report)) for record in report.results)
    rules = ", ".join(f"{count:,} {word}" for word, count in counts.items()) or "no rules"
    return f"{log_safe(report.path, _LONGEST_CELL)} {report.outcome} ({rules})"


def html_table(report: Report) -> str:
    """Render the worst few records. All text is escaped, since a notebook runs the HTML that it is given."""
    override = used_override(report)
    records = [record for record in worst_first(report.results) if standing(record) not in _QUIET]
    rows = [
        _row("td", standing(one, override), one.rule, subject(one), fraction(one), one.message)
        for one in records[:_MOST_ROWS]
    ]
    parts = [f"<p><strong>{_text(one_line(report), 400)}</strong></p>"]
    if report.publication:
        parts.append(f"<p>{_text(report.publication.message, 400)}</p>")
    if rows:
        heading = _row("th", "Status", "Rule", "Where", "Count", "Message")
        parts.append(f"<table><thead>{heading}</thead><tbody>{''.join(rows)}</tbody></table>")
    if len(records) > _MOST_ROWS:
        parts.append(f"<p>... and {len(records) - _MOST_ROWS:,} more in <code>results</code>.</p>")
    # These classes keep MathJax from reading the text between two dollar signs as a formula.
    return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>'


def _row(tag: str, *cells: str) -> str:
    return "<tr>" + "".join(f'<{tag} style="text-align:left">{_text(one)}</{tag}>' for one in cells) + "</tr>"


def _text(text: str, longest: int = _LONGEST_CELL) -> str:
    return escape(log_safe(text, longest))
