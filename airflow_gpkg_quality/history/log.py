"""Some runs of one dataset. Their facts and their rules' results are decoded only when a query asks."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable
from functools import cached_property
from itertools import repeat

import numpy as np

from airflow_gpkg_quality.history.columns import Array
from airflow_gpkg_quality.history.parts import OpenPart, Rows
from airflow_gpkg_quality.history.rows import RESULT_COLUMNS, RUN_COLUMNS, LoggedRun, Result

# By `Result.key`.
Results = dict[str, Result]


class Log:
    def __init__(self, dataset: str, first_rows: Rows) -> None:
        self.dataset = dataset
        self._first_rows = first_rows

    @cached_property
    def runs(self) -> list[LoggedRun]:
        """The runs, oldest first."""
        return list(map(LoggedRun, repeat(self.dataset), *self.run_columns(*RUN_COLUMNS)))

    def run_columns(self, *names: str) -> list[Array]:
        """Return some facts of all runs, in the order of `runs`. For years of runs this is much quicker."""
        return self._first_rows.columns(*names)

    def last(self, count: int, ending_with: LoggedRun | None = None) -> Log:
        """Return the log of the last runs of the pipelines, or of those up to one measurement."""
        end = self._numbers[ending_with.attempt] + 1 if ending_with else None
        dag_runs = list(zip(*self.run_columns("dag_id", "run_id"), strict=True))[:end]
        wanted = set(list(dict.fromkeys(reversed(dag_runs)))[:count])
        return Log(self.dataset, self._first_rows[np.flatnonzero([one in wanted for one in dag_runs])])

    def by_stage(self) -> dict[tuple[str, str], list[LoggedRun]]:
        """Group the runs by their step and measurement point."""
        stages = defaultdict(list)
        for run in self.runs:
            stages[run.stage].append(run)
        return dict(stages)

    def results(self, runs: Iterable[LoggedRun], rules: Collection[str] | None = None) -> dict[str, Results]:
        """Return the results of each run by its `attempt`; with `rules`, only those of these rule ids."""
        found: dict[str, Results] = {run.attempt: {} for run in runs}
        numbers = np.array([self._numbers[attempt] for attempt in found], int)
        owners, rows = self.result_rows(numbers, None if rules is None else rules.__contains__)
        for number, result in zip(owners.tolist(), map(Result, *rows.columns(*RESULT_COLUMNS)), strict=True):
            found[self.runs[number].attempt][result.key] = result
        return found

    def results_of(self, run: LoggedRun) -> Results:
        return self.results([run])[run.attempt]

    def verdicts(self, runs: Iterable[LoggedRun]) -> dict[str, Results]:
        """Return the results of the last run with each fingerprint. Years of runs have few fingerprints."""
        examples = {run.fingerprint: run for run in runs}
        results = self.results(examples.values())
        return {fingerprint: results[run.attempt] for fingerprint, run in examples.items()}

    def result_rows(self, numbers: Array, is_wanted: Callable[[str], bool] | None) -> tuple[Array, Rows]:
        """Find the rows of the runs at those places in `runs`, oldest first, and say whose each row is.

        :param is_wanted: Chooses among the rule ids. None takes all.
        """
        return self._rows_among(numbers, lambda part: part.rows_of_rules(is_wanted))

    def rule_ids(self, *, with_offenders: bool = False) -> set[str]:
        """Return the ids of the rules in any run, or only of those that found something."""
        choose = OpenPart.rows_with_offenders if with_offenders else OpenPart.rows_of_rules
        _, rows = self._rows_among(np.arange(len(self._first_rows)), choose)
        return set(*rows.columns("rule"))

    def _rows_among(self, numbers: Array, choose: Callable[[OpenPart], Array]) -> tuple[Array, Rows]:
        owners, rows = self._first_rows[numbers].expand(choose)
        order = np.argsort(numbers[owners], kind="stable")
        return numbers[owners][order], rows[order]

    @cached_property
    def _numbers(self) -> dict[str, int]:
        return {run.attempt: number for number, run in enumerate(self.runs)}
