"""Ids for a rule that a contract states more than once on one column or layer."""

from __future__ import annotations

import hashlib
from collections import Counter
from collections.abc import Iterable
from typing import TypeVar

from airflow_gpkg_quality.rules.base.rule import Rule

R = TypeVar("R", bound=Rule)


def with_distinct_ids(planned: Iterable[R]) -> list[R]:
    """Add a hash of its `where` to the id of each repeated rule, so that their order does not matter.

    Waivers and the history store these ids. Rules that also agree in their `where` get `-2`, `-3` and so on.
    """
    rules = list(planned)
    stated, seen = Counter(rule.key for rule in rules), Counter[str]()
    for rule in rules:
        if stated[rule.key] > 1 and (where := rule.options.where):
            rule.name += "." + hashlib.sha256(" ".join(where.split()).encode()).hexdigest()[:4]
        seen[rule.key] += 1
        if seen[rule.key] > 1:
            rule.name += f"-{seen[rule.key]}"
    return rules
