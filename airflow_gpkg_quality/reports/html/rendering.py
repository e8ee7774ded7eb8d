"""Fill a template so that every value stays text, under a policy that allows only our own scripts."""

from __future__ import annotations

import base64
import hashlib
from collections.abc import Sequence
from datetime import UTC, datetime
from functools import cache
from importlib.resources import files
from typing import TYPE_CHECKING

from markupsafe import Markup

from airflow_gpkg_quality import __version__
from airflow_gpkg_quality.reports import wording
from airflow_gpkg_quality.text import plural, printable

if TYPE_CHECKING:
    import jinja2

_LONGEST_TEXT = 700
_POLICY = "default-src 'none'; style-src 'unsafe-inline'; img-src data:; base-uri 'none'; form-action 'none'"


def render(
    template: str, *, styles: Sequence[str] = (), scripts: Sequence[str] = (), **values: object
) -> str:
    """Fill the template. `styles` and `scripts` name files in `assets/`, which go into the page."""
    code = "\n;".join(map(asset, scripts))
    digest = base64.b64encode(hashlib.sha256(code.encode()).digest()).decode()
    page = _environment().get_template(template)
    return page.render(
        policy=Markup(f"{_POLICY}; script-src 'sha256-{digest}'" if code else _POLICY),
        style=Markup("\n".join(map(asset, (*styles, "page.css")))),
        script=Markup(code),
        version=__version__,
        **values,
    )


def asset(name: str) -> str:
    return (files("airflow_gpkg_quality.reports") / "assets" / name).read_text("utf-8")


def moment(at: datetime) -> str:
    at = at.astimezone(UTC)
    return f"{at.day} {at:%b %Y, %H:%M} UTC"


def day(at: datetime) -> str:
    at = at.astimezone(UTC)
    return f"{at.day} {at:%b}"


def size(count: float) -> str:
    for unit, factor in (("GB", 1e9), ("MB", 1e6), ("kB", 1e3)):
        if abs(count) >= factor:
            return f"{count / factor:,.1f} {unit}"
    return f"{count:.0f} bytes"


def percent(share: float) -> str:
    if abs(share) >= 0.9995:
        return f"{share:.0%}"
    return "<0.001%" if 0 < abs(share) < 1e-5 else f"{share * 100:.3g}%"


def change(now: float, before: float) -> str:
    if now == before:
        return "unchanged"
    return f"{'+' if now > before else '-'}{percent(abs(now - before) / before)}" if before else "up from 0"


def sentence(text: str) -> str:
    """Start the text with a capital, unless it may start with a name from the file."""
    first = text.partition(" ")[0]
    return text[0].upper() + text[1:] if first in ("a", "an", "each", "every", "no", "the") else text


@cache
def _environment() -> jinja2.Environment:
    import jinja2

    def bounded(value: object) -> object:
        return value if hasattr(value, "__html__") else printable(value, _LONGEST_TEXT)

    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__),
        autoescape=True,
        finalize=bounded,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    filters = (moment, day, size, percent, change, sentence)
    environment.filters |= {one.__name__: one for one in filters} | {
        "number": "{:,}".format,
        "plural": plural,
        "fraction": wording.fraction,
        "threshold": wording.threshold,
        "example_line": wording.example_line,
        "with_separators": wording.with_separators,
    }
    return environment
