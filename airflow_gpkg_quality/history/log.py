"""Some runs of one dataset. Their rules' results are decoded only when a query asks for them."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from fnmatch import fnmatchcase

import pyarrow as pa
import pyarrow.compute as pc

from airflow_gpkg_quality.history.parts import Located, OpenPart, python_columns
from airflow_gpkg_quality.history.rows import RESULT_COLUMNS, LoggedRun, Result

# By `Result.key`.
Results = dict[str, Result]


class Log:
    def __init__(self, dataset: str, located: list[Located]) -> None:
        self.dataset = dataset
        # Oldest first.
        self.runs = [one.run for one in located]
        self._located = {one.run.attempt: one for one in located}

    def by_place(self) -> dict[tuple[str, str], list[LoggedRun]]:
        """The runs of each step and measurement point."""
        places = defaultdict(list)
        for run in self.runs:
            places[run.place].append(run)
        return dict(places)

    def results(self, runs: Iterable[LoggedRun], rules: Collection[str] | None = None) -> dict[str, Results]:
        """The results of each run, by its `attempt`; with `rules`, only those of these rule ids."""
        found: dict[str, Results] = {run.attempt: {} for run in runs}
        names = "|".join(re.sub(r"([!-/:-@\[-`{-~])", r"\\\1", rule) for rule in rules or ())
        for table in self._tables(found, ["attempt", *RESULT_COLUMNS]):
            if rules is not None:
                table = table.filter(
                    pc.match_substring_regex(table["rule"].cast(pa.string()), f"^({names})$")
                )
            for attempt, *facts in zip(*python_columns(table), strict=True):
                result = Result(*facts)
                found[attempt][result.key] = result
        return found

    def results_of(self, run: LoggedRun) -> Results:
        return self.results([run])[run.attempt]

    def verdicts(self, runs: Iterable[LoggedRun]) -> dict[str, Results]:
        """By fingerprint, the results of the last run that has it. Years of runs have few fingerprints."""
        examples = {run.fingerprint: run for run in runs}
        results = self.results(examples.values())
        return {fingerprint: results[run.attempt] for fingerprint, run in examples.items()}

    def rule_ids(self, pattern: str = "*", *, with_offenders: bool = False) -> set[str]:
        """The ids that match a pattern such as `topology.*`."""
        ids: set[str] = set()
        for table in self._tables(self._located, ["rule", "count"]):
            rules = table["rule"].filter(table["count"].cast(pa.bool_())) if with_offenders else table["rule"]
            ids.update(rules.unique().to_pylist())
        return {rule for rule in ids if rule == pattern or fnmatchcase(rule, pattern)}

    def _tables(self, attempts: Iterable[str], columns: list[str]) -> Iterator[pa.Table]:
        """The rows of those runs, a file at a time."""
        spans: dict[OpenPart, list[list[int]]] = defaultdict(list)
        for one in sorted((self._located[attempt] for attempt in attempts), key=lambda one: one.start):
            known = spans[one.part]
            if known and known[-1][1] == one.start:
                known[-1][1] += one.run.rules
            else:
                known.append([one.start, one.start + one.run.rules])
        for part, stretches in spans.items():
            table = part.read(columns)
            yield pa.concat_tables(table.slice(start, end - start) for start, end in stretches)
