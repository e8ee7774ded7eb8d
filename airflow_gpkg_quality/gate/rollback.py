"""Restore an earlier version, checking first any file that the gate never judged."""

from __future__ import annotations

import getpass
import logging
import os

from airflow_gpkg_quality.gate.naming import DatasetNames
from airflow_gpkg_quality.manifest import Run
from airflow_gpkg_quality.publication import Destination, Published
from airflow_gpkg_quality.publication.journals import live_journal
from airflow_gpkg_quality.storage import Address, Location
from airflow_gpkg_quality.text import log_safe

log = logging.getLogger(__name__)


def roll_back(
    destination: Destination,
    to: str | None = None,
    reason: str | None = None,
    run: Run | None = None,
    *,
    by: str | None = None,
    history: Location | None = None,
    dataset: str | None = None,
) -> Published:
    """Restore a kept version of a published file, and record the rollback.

    :param destination: The published file.
    :param to: The start of a kept version's hash. By default, the newest earlier one that the gate checked.
    :param reason: Why, for the manifest and the history.
    :param run: Identifies this rollback, so that a retry does not go back a second time.
    :param by: Who decided it. By default, this process's user.
    :param history: The history that gets a row for the rollback.
    :param dataset: The name in that history. By default, the one that the gate gave the destination.
    """
    by = (by or "").strip() or _login_name()
    restored = destination.rollback(to, reason, run, by=by, find_damage=_find_damage)
    if history:
        from airflow_gpkg_quality.history import History  # Loads Arrow.

        try:
            name = dataset or DatasetNames(history).of(destination.address)
            History(history).append_rollback(name, restored.manifest)
        except Exception as error:
            # Consumers have the restored file, so to report a failure would be false.
            log.warning("The rollback is done, but not yet in the history: %s", log_safe(error))
    return restored


def _login_name() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # A container's user often has no name.
        return f"user {os.getuid()}"


def _find_damage(file: Address) -> str | None:
    from airflow_gpkg_quality.gate.opening import find_damage  # Loads the engine, which is seldom needed.

    if journal := live_journal(file):
        return f"part of it is in {journal}, which a rollback would leave behind"
    return find_damage(file)
