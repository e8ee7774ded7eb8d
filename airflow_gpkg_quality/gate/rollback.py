"""Restore an earlier version, checking first any file that the gate never judged."""

from __future__ import annotations

import getpass
import os

from airflow_gpkg_quality.manifest import Run
from airflow_gpkg_quality.publication import Destination, Published
from airflow_gpkg_quality.publication.journals import live_journal
from airflow_gpkg_quality.storage import Address


def roll_back(
    destination: Destination,
    to: str | None = None,
    reason: str | None = None,
    run: Run | None = None,
    *,
    by: str | None = None,
) -> Published:
    """Restore a kept version. The manifest records `by`, which by default is this process's user."""
    by = (by or "").strip() or _login_name()
    return destination.rollback(to, reason, run, by=by, find_damage=_find_damage)


def _login_name() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # A container's user often has no name.
        return f"user {os.getuid()}"


def _find_damage(file: Address) -> str | None:
    from airflow_gpkg_quality.gate.judgement import find_damage  # Loads the engine, which is seldom needed.

    if journal := live_journal(file):
        return f"part of it is in {journal}, which a rollback would leave behind"
    return find_damage(file)
