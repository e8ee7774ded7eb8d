"""Some runs of one dataset. Their rules' results are decoded only when a query asks for them."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from fnmatch import fnmatchcase

import pyarrow as pa

from airflow_gpkg_quality.history.parts import OpenPart, StoredRun, python_columns
from airflow_gpkg_quality.history.rows import RESULT_COLUMNS, LoggedRun, Result

# By `Result.key`.
Results = dict[str, Result]


class Log:
    def __init__(self, dataset: str, stored: list[StoredRun]) -> None:
        self.dataset = dataset
        # Oldest first.
        self.runs = [one.run for one in stored]
        self._stored = {one.run.attempt: one for one in stored}

    def last(self, count: int, ending_with: LoggedRun | None = None) -> Log:
        """Return the log of the last runs of the pipelines, or of those up to one measurement."""
        runs = self.runs[: self.runs.index(ending_with) + 1] if ending_with else self.runs
        wanted = set(list(dict.fromkeys(run.dag_run for run in reversed(runs)))[:count])
        return Log(self.dataset, [self._stored[run.attempt] for run in runs if run.dag_run in wanted])

    def by_stage(self) -> dict[tuple[str, str], list[LoggedRun]]:
        """Group the runs by their step and measurement point."""
        stages = defaultdict(list)
        for run in self.runs:
            stages[run.stage].append(run)
        return dict(stages)

    def results(self, runs: Iterable[LoggedRun], rules: Collection[str] | None = None) -> dict[str, Results]:
        """Return the results of each run by its `attempt`; with `rules`, only those of these rule ids."""
        found: dict[str, Results] = {run.attempt: {} for run in runs}
        for table in self._tables(found, ["attempt", *RESULT_COLUMNS], rules):
            for attempt, *facts in zip(*python_columns(table), strict=True):
                result = Result(*facts)
                found[attempt][result.key] = result
        return found

    def results_of(self, run: LoggedRun) -> Results:
        return self.results([run])[run.attempt]

    def verdicts(self, runs: Iterable[LoggedRun]) -> dict[str, Results]:
        """Return the results of the last run with each fingerprint. Years of runs have few fingerprints."""
        examples = {run.fingerprint: run for run in runs}
        results = self.results(examples.values())
        return {fingerprint: results[run.attempt] for fingerprint, run in examples.items()}

    def rule_ids(self, pattern: str = "*", *, with_offenders: bool = False) -> set[str]:
        """Return the rule ids that match a pattern such as `topology.*`."""
        ids: set[str] = set()
        for table in self._tables(self._stored, ["rule", "count"]):
            rules = table["rule"].filter(table["count"].cast(pa.bool_())) if with_offenders else table["rule"]
            ids.update(rules.unique().to_pylist())
        return {rule for rule in ids if rule == pattern or fnmatchcase(rule, pattern)}

    def _tables(
        self, attempts: Iterable[str], columns: list[str], rules: Collection[str] | None = None
    ) -> Iterator[pa.Table]:
        """Yield the rows of those runs and rules, a table for each file."""
        spans: dict[OpenPart, list[list[int]]] = defaultdict(list)
        for one in sorted((self._stored[attempt] for attempt in attempts), key=lambda one: one.start):
            known = spans[one.part]
            if known and known[-1][1] == one.start:
                known[-1][1] += one.run.rules
            else:
                known.append([one.start, one.start + one.run.rules])
        for part, ranges in spans.items():
            whole = part.read(columns)
            table = pa.concat_tables(whole.slice(start, end - start) for start, end in ranges)
            yield table if rules is None else table.filter(_is_in(table["rule"], rules))


def _is_in(column: pa.ChunkedArray, names: Collection[str]) -> pa.Array:
    """Test a dictionary-encoded column. Arrow's `is_in` would import pandas to take Python's strings."""
    coded = column.combine_chunks()
    wanted = pa.py_buffer(bytes(name in names for name in coded.dictionary.to_pylist()))
    return pa.Array.from_buffers(pa.int8(), wanted.size, [None, wanted]).cast(pa.bool_()).take(coded.indices)
