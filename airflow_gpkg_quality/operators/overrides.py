"""The run parameter by which a person lets one gate publish in spite of failed rules."""

from __future__ import annotations

from collections.abc import Collection
from typing import TYPE_CHECKING, Any

from airflow.sdk import DAG, Context, Param

from airflow_gpkg_quality.errors import UsageError

if TYPE_CHECKING:
    from airflow_gpkg_quality.manifest import Override

PARAMETER = "gpkg_override"
_KEYS = ("gate", "reason", "rules", "sha256")
_EXAMPLE = '{"gate": "parcels", "reason": "Boundary review", "rules": ["drift.*"], "sha256": "3fa9c1d2"}'


def offer_parameter(dag: DAG) -> None:
    """Show the parameter in the form that triggers a run."""
    if PARAMETER not in dag.params:
        dag.params[PARAMETER] = Param(
            None,
            type=["null", "object", "array"],
            title="Override a quality gate",
            description=f"Such as {_EXAMPLE}. The rules and the hash are optional.",
        )


def overridden_gates(context: Context) -> list[str]:
    """The names that the run's overrides give. It is for the gates to refuse one that is unsound."""
    return [str(entry["gate"]) for entry in _entries(context) if isinstance(entry, dict) and "gate" in entry]


def _entries(context: Context) -> list[Any]:
    written = (context["dag_run"].conf or {}).get(PARAMETER) or []
    return written if isinstance(written, list) else [written]


def requested_override(context: Context, names: Collection[str]) -> Override | None:
    """The override that names this gate. Raises `UsageError` if the parameter cannot be understood.

    It is read from the run's own configuration, so that no default in a DAG can pass every run.
    """
    from airflow_gpkg_quality.gate.override import require_sound
    from airflow_gpkg_quality.manifest import Override

    run: Any = context["dag_run"]
    written = _entries(context)
    for entry in written:
        if not isinstance(entry, dict) or not isinstance(entry.get("gate"), str):
            raise UsageError(f"{PARAMETER} must name one gate, as in {_EXAMPLE}")
        if entry["gate"] not in names:
            continue
        if unknown := [key for key in entry if key not in _KEYS]:
            raise UsageError(f"{PARAMETER} has no key {unknown[0]!r}; its keys are {', '.join(_KEYS)}")
        rules = entry.get("rules")
        if rules in ([], ""):
            raise UsageError(f"{PARAMETER} lists no rule; leave `rules` out to pass any")
        try:
            override = Override(
                reason=entry.get("reason") or "",
                rules=tuple(map(str.strip, rules.split(","))) if isinstance(rules, str) else rules or (),
                sha256=entry.get("sha256"),
                by=run.triggering_user_name,
            )
        except ValueError:
            raise UsageError(f"{PARAMETER} must have the form {_EXAMPLE}") from None
        require_sound(override)
        return override
    if written:
        raise UsageError(f"{PARAMETER} names another gate; this one answers to {' or '.join(names)}")
    return None
