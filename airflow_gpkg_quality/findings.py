"""Single offences, and a collection of them that stays small when millions of rows fail."""

from __future__ import annotations

import hashlib
import heapq
import pickle
import zlib
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from copy import copy
from enum import StrEnum
from functools import partial
from itertools import islice
from operator import lt
from typing import NamedTuple

SHOWN = 20
_CHUNK = 10_000
_LONGEST_VALUE = 80

BusinessId = int | float | str | None


class Severity(StrEnum):
    ERROR = "error"
    WARNING = "warning"
    RECORD = "record"

    @property
    def rank(self) -> int:
        """The position from the gravest severity, which is 0."""
        return _RANKS[self]


_RANKS: dict[Severity | None, int] = {None: 0, Severity.ERROR: 0, Severity.WARNING: 1, Severity.RECORD: 2}


class Finding(NamedTuple):
    """One offence against a rule. Its coordinates are in the layer's CRS."""

    message: str
    fid: int | None = None
    id: BusinessId = None
    # A point to show it at: the position of the fault, or else the middle of the feature.
    at: tuple[float, float] | None = None
    # WKB, when the fault has a shape of its own. Otherwise the feature's geometry stands for it.
    place: bytes | None = None
    # The area or length of the fault, if it has one.
    size: float | None = None
    # Set only where a rule's findings differ in gravity. A severity in the contract replaces it.
    severity: Severity | None = None
    other_fids: tuple[int, ...] = ()
    other_ids: tuple[BusinessId, ...] = ()
    # The reason of the waiver that covers it.
    waiver: str | None = None
    # A digest of the values that the message cuts short or leaves out, so that a waiver sees them change.
    unshown: str | None = None


def _worst_first(finding: Finding) -> tuple[int, bool, int, tuple[int, ...]]:
    return _RANKS[finding.severity], finding.fid is None, finding.fid or 0, finding.other_fids


class Findings:
    """All of a rule's findings, compressed, with the first few at hand. Cheap to merge and to pickle."""

    # Shared until there is a finding, and so never changed in place: a wide layer makes many empty ones.
    first: list[Finding] = []
    severities: Counter[Severity | None] = Counter()
    _chunks: tuple[Callable[[], Iterable[Finding]], ...] = ()

    def __init__(self, findings: Iterable[Finding] = ()) -> None:
        self.extend(findings)

    @classmethod
    def deferred(cls, count: int, first: list[Finding], build: Callable[[], Iterable[Finding]]) -> Findings:
        """Make `count` findings of the rule's own severity, built only when read. `build` must pickle."""
        findings = cls()
        findings._note(first, Counter({None: count}))
        findings._chunks = (build,)
        return findings

    def built(self) -> Findings:
        """Return the same findings with the deferred ones built, for a caller that reads them twice."""
        built = copy(self)
        built._chunks = tuple(
            chunk if getattr(chunk, "func", None) is _unpack else list(chunk()).copy for chunk in self._chunks
        )
        return built

    def extend(self, findings: Iterable[Finding]) -> None:
        if isinstance(findings, Findings):
            if findings._chunks:
                self._note(findings.first, findings.severities)
                self._chunks += findings._chunks
            return
        remaining = iter(findings)
        while chunk := list(islice(remaining, _CHUNK)):
            columns = dict(zip(Finding._fields, zip(*chunk, strict=True), strict=True))
            severities, fids = Counter(columns["severity"]), columns["fid"]
            in_order = len(severities) == 1 and None not in fids and all(map(lt, fids, fids[1:]))
            self._note(chunk[:SHOWN] if in_order else chunk, severities)
            self._chunks += (partial(_unpack, zlib.compress(pickle.dumps(list(columns.values())), 1)),)

    def _note(self, findings: list[Finding], severities: Counter[Severity | None]) -> None:
        self.first = heapq.nsmallest(SHOWN, self.first + findings, key=_worst_first)
        self.severities = self.severities + severities

    def __len__(self) -> int:
        return self.severities.total()

    def __iter__(self) -> Iterator[Finding]:
        for chunk in self._chunks:
            yield from chunk()


def _unpack(columns: bytes) -> Iterator[Finding]:
    return map(Finding, *pickle.loads(zlib.decompress(columns)))


def show(value: object) -> str:
    """Quote a stored value for a message: short, on one line, and with text told apart from numbers."""
    if value is None:
        return "NULL"
    if isinstance(value, bytes):
        return f"a blob of {len(value):,} bytes"
    if isinstance(value, str) and len(value) > _LONGEST_VALUE:
        return f"{value[:_LONGEST_VALUE]!r}..."
    return repr(value)


def digest_of_unshown(shown: Iterable[object], left_out: Iterable[object] = ()) -> str | None:
    """Hash the values that a message cuts short or leaves out. Waivers store this, so never change it."""
    cut = (one for one in shown if isinstance(one, bytes) or len(str(one)) > _LONGEST_VALUE)
    values = [int(one) if isinstance(one, float) and one.is_integer() else one for one in (*cut, *left_out)]
    return hashlib.sha256(ascii(values).encode()).hexdigest()[:16] if values else None


def feature_name(fid: int | None, id_: BusinessId) -> str:
    return f"fid {fid}" if id_ is None else f"fid {fid} (id {id_})"


def business_id(value: object) -> BusinessId:
    """Turn a stored id into a form that JSON can hold."""
    if isinstance(value, bytes):
        return value[:_LONGEST_VALUE].hex()
    if isinstance(value, int) or value is None:
        return value
    if isinstance(value, float) and abs(value) != float("inf"):
        return value
    return str(value)[:1000]
